"""Text to tokens and back, by a model's tokenizer.json and configuration."""

import functools
import json
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from ingot.errors import ArgumentError, FileError
from ingot.generation._files import optional_module


class Text:
    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._folder = None if folder is None else Path(folder)

    def stop_tokens(self) -> list[int]:
        genai = self._settings("genai_config.json").get("model", {})
        for settings in self._settings("generation_config.json"), genai, self._settings("config.json"):
            if (tokens := settings.get("eos_token_id")) is not None:
                return tokens if isinstance(tokens, list) else [tokens]
        return []

    def most_tokens(self) -> int | None:
        """The positions that the model has, if its configuration says."""
        settings = self._settings("config.json") | self._settings("genai_config.json").get("model", {})
        return settings.get("context_length") or settings.get("max_position_embeddings") or settings.get("n_positions")

    def encode(self, text: str, chat: bool) -> list[int]:
        # A template writes the special tokens itself, and so does a prompt for Whisper.
        marked = self._as_message(text) if chat else text
        special = (each.content for each in self._tokenizer.get_added_tokens_decoder().values() if each.special)
        return self._tokenizer.encode(marked, add_special_tokens=not (chat or marked.startswith(tuple(special)))).ids

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens)

    def stream(self) -> Callable[[int], str | None]:
        """Gives the text that each token adds, or None while that is only part of a character."""
        stream = optional_module("tokenizers.decoders").DecodeStream(skip_special_tokens=True)
        return functools.partial(stream.step, self._tokenizer)

    @functools.cached_property
    def _tokenizer(self) -> Any:
        text = self._read("tokenizer.json")
        if text is None:
            raise FileError(
                f"text needs a tokenizer.json in the model's folder, which is {self._folder}. Or give tokens"
            )
        tokenizer = optional_module("tokenizers").Tokenizer.from_str(text)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def _as_message(self, text: str) -> str:
        settings = self._settings("tokenizer_config.json")
        template = self._read("chat_template.jinja") or settings.get("chat_template")
        if isinstance(template, list):
            template = {each["name"]: each["template"] for each in template}.get("default")
        if not template:
            raise ArgumentError("the model has no chat template. Leave chat out, and give the text to continue")
        tokens = {
            name: each["content"] if isinstance(each, dict) else each
            for name, each in settings.items()
            if name.endswith("_token")
        }
        # The template comes with the model, so it is not trusted.
        sandbox = optional_module("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        messages = [{"role": "user", "content": text}]
        return sandbox.from_string(template).render(
            messages=messages, add_generation_prompt=True, strftime_now=datetime.now().strftime, **tokens
        )

    def _read(self, name: str) -> str | None:
        file = self._folder and self._folder / name
        return file.read_text("utf-8-sig") if file and file.is_file() else None

    def _settings(self, name: str) -> dict[str, Any]:
        try:
            return json.loads(self._read(name) or "{}")
        except json.JSONDecodeError as error:
            raise FileError(f"{name} in '{self._folder}' is not JSON: {error}") from error
