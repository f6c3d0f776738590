"""The types, formats and tactics that an `autotune` function offers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ingot.tensorrt._bindings import DataType, PluginTensorDesc, TensorFormat

__all__ = ["AutoTuneCombination"]

_TYPES = {**DataType.__members__, "FP32": DataType.FLOAT, "FP16": DataType.HALF}


class _Choices:
    """What one tensor may be. With "A|B" all such tensors take the same place in their lists; with "A*B" any."""

    def __init__(self, text: str, known: Mapping[str, Any]) -> None:
        if "|" in text and "*" in text:
            raise ValueError(f'"{text}" has both | and *. Use one of them for each tensor')
        names = [name.strip() for name in text.replace("*", "|").split("|")]
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f'"{unknown[0]}" is not one of {", ".join(known)}')
        self.values, self.is_tied = [known[name] for name in names], "|" in text


def _allows(choices: Sequence[_Choices], values: Sequence[Any]) -> bool:
    """`values` are those of the first few tensors."""
    counts = {len(each.values) for each in choices if each.is_tied} or {1}
    if len(counts) > 1:
        raise ValueError("the tensors that use | must list as many choices as each other")
    pairs = list(zip(choices, values, strict=False))
    return any(
        all(value == each.values[place] if each.is_tied else value in each.values for each, value in pairs)
        for place in range(counts.pop())
    )


class AutoTuneCombination:
    """`io_types` and `layouts` have an entry for each input and then each output, as in "FP32|FP16, FP32|FP16"."""

    def __init__(
        self, io_types: str | None = None, layouts: str | None = None, tactics: Iterable[int] | None = None
    ) -> None:
        self._tensors: dict[int, tuple[_Choices, _Choices]] = {}
        self.tactics(tactics or ())
        types, formats = io_types.split(",") if io_types else [], (layouts or "LINEAR").split(",")
        if len(formats) not in (1, len(types)):
            raise ValueError(f'"{layouts}" must have one layout for all of "{io_types}", or one for each')
        for position, text in enumerate(types):
            self.pos(position, text, formats[position % len(formats)])

    def pos(self, pos: int | Iterable[int], io_types: str, layouts: str = "LINEAR") -> None:
        for position in pos if isinstance(pos, Iterable) else [pos]:
            if position in self._tensors:
                raise ValueError(f"tensor {position} has its types and layouts already")
            self._tensors[position] = _Choices(io_types, _TYPES), _Choices(layouts, TensorFormat.__members__)

    def tactics(self, tactics: Iterable[int]) -> None:
        self._tactics = list(map(int, tactics))
        if any(tactic < 1 for tactic in self._tactics):
            raise ValueError(f"tactics must be above 0, not {self._tactics}")

    def _accepts(self, first: Sequence[PluginTensorDesc], count: int) -> bool:
        if sorted(self._tensors) != list(range(count)):
            raise ValueError(f"a combination must cover all {count} inputs and outputs, not {sorted(self._tensors)}")
        types, formats = zip(*(self._tensors[position] for position in range(count)), strict=True)
        return _allows(types, [each.type for each in first]) and _allows(formats, [each.format for each in first])
