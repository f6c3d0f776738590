"""Generating tokens or text with a language model.

print(ingot.generate("HuggingFaceTB/SmolLM2-135M-Instruct", "What is an ingot?", chat=True))
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ingot import _core
from ingot._arrays import export_finished
from ingot.engine import Engine, Path
from ingot.errors import ArgumentError
from ingot.generation._files import ModelFiles
from ingot.generation._text import Text

Prompt: TypeAlias = str | Sequence[int]


class Generator:
    """The engines of one model, and its cache. Calls that overlap run one after another."""

    def __init__(
        self,
        decoder: Engine,
        *,
        encoder: Engine | None = None,
        first_decoder: Engine | None = None,
        folder: Path | None = None,
    ) -> None:
        """first_decoder: for the prompt, if the model was exported as two decoders.
        folder: has the model's tokenizer.json and configuration, which text and the usual stop tokens need.
        """
        self._core = _core.Generator(
            decoder._core, encoder._core if encoder else None, first_decoder._core if first_decoder else None
        )
        self._text = Text(folder)

    @staticmethod
    def load(model: Path, *, variant: str = "", **build: Any) -> "Generator":
        """Builds the engines of an ONNX model, or finds them in the user's cache. The rest is for Engine.build.

        model: a decoder's file, a folder, or a name on the Hugging Face Hub.
        variant: the end of the files' names, such as "q4" for model_q4.onnx.
        """
        files = ModelFiles.find(model, variant)
        engines = {}
        for role, (file, fixed) in files.builds().items():
            weights = {**(build.get("weights") or {}), **fixed}
            engines[role] = Engine.build(file, **{"engine_cache": True, **build, "weights": weights})
        return Generator(**engines, folder=files.folder)

    def generate(
        self,
        prompts: Prompt | Sequence[Prompt],
        *,
        max_tokens: int = 128,
        stop_tokens: Sequence[int] | None = None,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int | None = None,
        chat: bool = False,
        inputs: Mapping[str, Any] | None = None,
        on_token: Callable[[int, Any], object] | None = None,
    ) -> Any:
        """Continues a prompt, or each of a list of them. Text gives the new text, and tokens the new tokens.

        stop_tokens: each ends its sequence, and is left out. By default those of the model's configuration.
        temperature: at 0 the likeliest token is taken. Above it one is drawn, from the `top_k` likeliest unless that
            is 0, and from the fewest of those that hold `top_p` of their probability.
        chat: puts text into the model's chat template, as a user's message.
        inputs: arrays for the encoder, or for inputs of the decoder that have no usual name.
        on_token: called with the prompt's number and each new token or piece of text. Returning False stops.
        """
        is_one = isinstance(prompts, str) or (len(prompts) > 0 and not hasattr(prompts[0], "__len__"))
        given: list[Any] = [prompts] if is_one else list(prompts)
        if chat and not all(isinstance(each, str) for each in given):
            raise ArgumentError("chat is for prompts that are text")
        streams = {i: self._text.stream() for i, each in enumerate(given) if isinstance(each, str)}

        def tell(row: int, token: int) -> bool:
            if on_token is None:
                return True
            piece = streams[row](token) if row in streams else token
            return piece is None or on_token(row, piece) is not False

        results = self._core.generate(
            [
                self._text.encode(each, chat) if isinstance(each, str) else list(map(operator.index, each))
                for each in given
            ],
            operator.index(max_tokens),
            self._text.stop_tokens() if stop_tokens is None else list(map(operator.index, stop_tokens)),
            temperature,
            operator.index(top_k),
            top_p,
            None if seed is None else operator.index(seed) % 2**64,
            export_finished(inputs or {}),
            tell,
        )
        answers = [self._text.decode(tokens) if row in streams else tokens for row, tokens in enumerate(results)]
        return answers[0] if is_one else answers


def generate(model: Path | Engine, prompts: Prompt | Sequence[Prompt], **options: Any) -> Any:
    """Generator.generate() for a decoder's engine, or for a model that Generator.load() takes."""
    return (Generator(model) if isinstance(model, Engine) else Generator.load(model)).generate(prompts, **options)
