"""Ingot as an execution provider of ONNX Runtime.

ingot.onnxruntime.register()
session = onnxruntime.InferenceSession("model.onnx", providers=["IngotExecutionProvider"])
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnxruntime

from ingot.errors import ArgumentError

NAME, TENSORRT = "IngotExecutionProvider", "TensorrtExecutionProvider"
LIBRARY = Path(__file__).with_name("lib") / "libingot_onnxruntime.so"
"""For other languages, which give it to RegisterExecutionProviderLibrary."""
OLDEST = (1, 26)
"""The first release whose sessions take a plugin by name."""


def register(as_tensorrt: bool = False) -> None:
    """With `as_tensorrt`, a session that asks for TensorrtExecutionProvider gets Ingot. It may be called again."""
    _register_library()
    if as_tensorrt:
        _answer_for_tensorrt()


@functools.cache
def _register_library() -> None:
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < OLDEST:
        raise ArgumentError(f"ONNX Runtime {onnxruntime.__version__} is too old: pip install 'onnxruntime>=1.26'")
    onnxruntime.register_execution_provider_library(NAME, str(LIBRARY))


@functools.cache
def _answer_for_tensorrt() -> None:
    """The class is changed in place, since programs may have imported it already."""
    session = onnxruntime.InferenceSession
    create, set_providers, available = session.__init__, session.set_providers, onnxruntime.get_available_providers

    def renamed(self: Any, providers: Sequence[Any] | None) -> list[Any] | None:
        pairs = [(each, None) if isinstance(each, str) else tuple(each) for each in providers or ()]
        self._ingot_alias = TENSORRT if TENSORRT in dict(pairs) else NAME
        named = [(NAME if name == TENSORRT else name, options) for name, options in pairs]
        return providers and [name if options is None else (name, options) for name, options in named]  # type: ignore

    @functools.wraps(create)
    def create_renamed(
        self: Any, path_or_bytes: Any, sess_options: Any = None, providers: Any = None, *rest: Any, **named: Any
    ) -> None:
        create(self, path_or_bytes, sess_options, renamed(self, providers), *rest, **named)

    @functools.wraps(set_providers)
    def set_renamed(self: Any, providers: Any = None, provider_options: Any = None) -> None:
        set_providers(self, renamed(self, providers), provider_options)

    def as_asked(get: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @functools.wraps(get)
        def get_renamed(self: Any) -> Any:
            found = get(self)
            names = [getattr(self, "_ingot_alias", NAME) if name == NAME else name for name in found]
            return dict(zip(names, found.values(), strict=True)) if isinstance(found, dict) else names

        return get_renamed

    session.__init__, session.set_providers = create_renamed, set_renamed
    session.get_providers = as_asked(session.get_providers)
    session.get_provider_options = as_asked(session.get_provider_options)
    onnxruntime.get_available_providers = lambda: [TENSORRT, *(n for n in available() if n not in (NAME, TENSORRT))]
