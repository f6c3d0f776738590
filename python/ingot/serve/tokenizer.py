"""The native server's tokenizer for one language model. It answers lines of JSON on the socket that is its input."""

import json
import os
import socket
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from ingot.generation._files import ModelFiles
from ingot.generation._text import Text


class Tokenizer:
    def __init__(self, model: str) -> None:
        self._model = model

    def describe(self) -> dict[str, Any]:
        self._text.decode([])  # A tokenizer that is missing or damaged should fail the load, not each request.
        models = {role: str(file) for role, file in self._files.models.items()}
        return {"models": models, "stop_tokens": self._text.stop_tokens(), "longest": self._text.most_tokens()}

    def encode(self, text: str, chat: bool) -> list[int]:
        return self._text.encode(text, chat)

    def decode(self, tokens: list[int]) -> str:
        return self._text.decode(tokens)

    @cached_property
    def _files(self) -> ModelFiles:
        return ModelFiles.find(self._model, "")

    @cached_property
    def _text(self) -> Text:
        return Text(self._files.folder)


def main() -> None:
    # The server's sockets are inherited, and would stay open to their clients after it had closed them.
    os.closerange(3, max(int(each.name) for each in Path("/proc/self/fd").iterdir()) + 1)
    tokenizer = Tokenizer(sys.argv[1])
    with socket.socket(fileno=sys.stdin.fileno()) as server:
        for line in server.makefile("rb"):
            question = json.loads(line)
            try:
                answer = {"result": getattr(tokenizer, question.pop("do"))(**question)}
            except Exception as error:  # The library raises plain ones, and a chat template may raise anything.
                answer = {"error": str(error)}
            server.sendall(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main()
