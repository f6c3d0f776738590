"""Dimensions as formulas, and as numbers."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from ingot.tensorrt._bindings import (
    DimensionOperation,
    DynamicPluginTensorDesc,
    IDimensionExpr,
    IExprBuilder,
    PluginTensorDesc,
)

__all__ = ["Shape", "ShapeExpr", "ShapeExprs", "cdiv", "max", "min"]
Extent: TypeAlias = "int | ShapeExpr"
Formula: TypeAlias = Callable[[IExprBuilder], IDimensionExpr | None]

_ARITHMETIC: dict[DimensionOperation, Callable[[int, int], int]] = {
    DimensionOperation.SUM: operator.add,
    DimensionOperation.SUB: operator.sub,
    DimensionOperation.PROD: operator.mul,
    DimensionOperation.FLOOR_DIV: operator.floordiv,
    DimensionOperation.CEIL_DIV: lambda a, b: -(-a // b),
    DimensionOperation.MAX: lambda a, b: a if a > b else b,
    DimensionOperation.MIN: lambda a, b: a if a < b else b,
    DimensionOperation.EQUAL: lambda a, b: int(a == b),
    DimensionOperation.LESS: lambda a, b: int(a < b),
}


def _operator(operation: DimensionOperation, is_swapped: bool = False) -> Callable[[Any, Extent], "ShapeExpr"]:
    return lambda a, b: _combine(operation, *((b, a) if is_swapped else (a, b)))


class ShapeExpr:
    """A dimension. With no value it is fake: it stands in where only types are asked for."""

    def __init__(self, value: "Extent | IDimensionExpr | None" = None) -> None:
        self._constant: int | None = None
        self._formula: Formula | None = None
        self.is_size_tensor = False
        if isinstance(value, ShapeExpr):
            vars(self).update(vars(value))
        elif isinstance(value, IDimensionExpr):
            self._constant = value.get_constant_value() if value.is_constant() else None
            self._formula = lambda _: value
        elif value is not None:
            self._constant = operator.index(value)

    @property
    def is_fake(self) -> bool:
        return self._constant is None and self._formula is None

    @property
    def is_constant(self) -> bool:
        return self._constant is not None

    def constant_value(self) -> int:
        if self._constant is None:
            raise RuntimeError("this dimension is not known while building. Check is_constant first")
        return self._constant

    def __bool__(self) -> bool:
        return self.constant_value() != 0

    def __repr__(self) -> str:
        return f"ShapeExpr({'?' if self._constant is None else self._constant})"

    def _build(self, builder: IExprBuilder) -> Any:
        if self._constant is None and self._formula is not None:
            return self._formula(builder)
        if self._constant is None:
            raise ValueError("an output has a dimension that was never set")
        return builder.constant(self._constant)

    __add__ = __radd__ = _operator(DimensionOperation.SUM)
    __mul__ = __rmul__ = _operator(DimensionOperation.PROD)
    __sub__, __rsub__ = _operator(DimensionOperation.SUB), _operator(DimensionOperation.SUB, True)
    __floordiv__ = _operator(DimensionOperation.FLOOR_DIV)
    __rfloordiv__ = _operator(DimensionOperation.FLOOR_DIV, True)
    __lt__, __gt__ = _operator(DimensionOperation.LESS), _operator(DimensionOperation.LESS, True)
    __eq__ = _operator(DimensionOperation.EQUAL)  # type: ignore[assignment]

    def __ne__(self, other: Extent) -> "ShapeExpr":  # type: ignore[override]
        return 1 - (self == other)

    def __le__(self, other: Extent) -> "ShapeExpr":
        return 1 - (self > other)

    def __ge__(self, other: Extent) -> "ShapeExpr":
        return 1 - (self < other)


def _combine(operation: DimensionOperation, first: Extent, second: Extent) -> ShapeExpr:
    a, b, result = ShapeExpr(first), ShapeExpr(second), ShapeExpr()
    if a.is_size_tensor or b.is_size_tensor:
        raise ValueError("a size tensor is a whole dimension, and takes no arithmetic")
    if a.is_constant and b.is_constant:
        return ShapeExpr(_ARITHMETIC[operation](a.constant_value(), b.constant_value()))
    if not (a.is_fake or b.is_fake):
        result._formula = lambda builder: builder.operation(operation, a._build(builder), b._build(builder))
    return result


def cdiv(first: Extent, second: Extent) -> ShapeExpr:
    """The quotient, rounded up."""
    return _combine(DimensionOperation.CEIL_DIV, first, second)


def max(first: Extent, second: Extent) -> ShapeExpr:
    return _combine(DimensionOperation.MAX, first, second)


def min(first: Extent, second: Extent) -> ShapeExpr:
    return _combine(DimensionOperation.MIN, first, second)


class ShapeExprs:
    """A shape of formulas."""

    def __init__(self, length: int) -> None:
        self._extents = [ShapeExpr() for _ in range(length)]

    @classmethod
    def from_tuple(cls, shape_exprs: Iterable["Extent | IDimensionExpr"]) -> "ShapeExprs":
        shape = cls(0)
        shape._extents = list(map(ShapeExpr, shape_exprs))
        return shape

    def numel(self) -> ShapeExpr:
        return math.prod(self, start=ShapeExpr(1))

    def __len__(self) -> int:
        return len(self._extents)

    def __iter__(self) -> Iterator[ShapeExpr]:
        return iter(self._extents)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self._extents)[index]

    def __setitem__(self, index: int, extent: Extent) -> None:
        self._extents[index] = ShapeExpr(extent)

    def __repr__(self) -> str:
        return f"ShapeExprs{tuple(self)}"


class AnyShape(ShapeExprs):
    """Of unknown rank, for when only the number of outputs is asked for."""

    def __getitem__(self, index: Any) -> Any:
        return () if isinstance(index, slice) else ShapeExpr()

    def __setitem__(self, index: int, extent: Extent) -> None:
        pass


class Shape(list[int]):
    """A shape of numbers. While building, a dynamic dimension is -1, and `min`, `opt` and `max` give its range."""

    def __init__(self, tensor_desc: Iterable[int] | DynamicPluginTensorDesc | PluginTensorDesc = ()) -> None:
        self._range = tensor_desc if isinstance(tensor_desc, DynamicPluginTensorDesc) else None
        desc = tensor_desc.desc if isinstance(tensor_desc, DynamicPluginTensorDesc) else tensor_desc
        super().__init__(desc.dims if isinstance(desc, PluginTensorDesc) else map(operator.index, desc))

    @property
    def is_dynamic(self) -> bool:
        return any(extent < 0 for extent in self)

    min = property(lambda self: tuple(self._range.min if self._range else self))
    opt = property(lambda self: tuple(self._range.opt if self._range else self))
    max = property(lambda self: tuple(self._range.max if self._range else self))

    def numel(self) -> int:
        if self.is_dynamic:
            raise ValueError(f"the shape {self} is dynamic. Use its min, opt or max")
        return math.prod(self)
