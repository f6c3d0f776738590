"""The names that an `aot_impl` function is annotated with. Ingot never calls one."""

from typing import Any

__all__ = ["KernelLaunchParams", "SymExprs", "SymInt8", "SymInt16", "SymInt32", "SymIntExprs"]

REFUSAL = (
    "Ingot does not put a plugin's compiled kernel in an engine. Give it a tensorrt.plugin.impl function, do not ask "
    "for aot, and import its module wherever the engine runs"
)


class _Refused:
    def __init__(self, *arguments: Any, **named: Any) -> None:
        raise NotImplementedError(REFUSAL)


class KernelLaunchParams(_Refused): ...


class SymExprs(_Refused): ...


class SymIntExprs(_Refused): ...


class SymInt8(_Refused): ...


class SymInt16(_Refused): ...


class SymInt32(_Refused): ...
