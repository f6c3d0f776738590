"""Dimensions, weights and types."""

import ctypes
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from ingot.tensorrt._bindings import DataType

__all__ = ["Dims", "Dims2", "Dims3", "Dims4", "DimsExprs", "DimsHW", "Permutation", "Weights", "nptype", "volume"]

_NUMPY_TYPES: dict[DataType, type[np.generic]] = {
    DataType.FLOAT: np.float32,
    DataType.HALF: np.float16,
    DataType.INT8: np.int8,
    DataType.INT32: np.int32,
    DataType.INT64: np.int64,
    DataType.BOOL: np.bool_,
    DataType.UINT8: np.uint8,
}
_DATA_TYPES = {np.dtype(scalar): dtype for dtype, scalar in _NUMPY_TYPES.items()}
_OTHER_SIZES = {DataType.BF16: 2, DataType.FP8: 1, DataType.E8M0: 1, DataType.INT4: 0.5, DataType.FP4: 0.5}


def nptype(trt_type: DataType) -> type[np.generic]:
    if trt_type not in _NUMPY_TYPES:
        raise TypeError(f"NumPy has no type for {trt_type}")
    return _NUMPY_TYPES[trt_type]


def item_size(dtype: DataType) -> float:
    return _OTHER_SIZES.get(dtype) or np.dtype(nptype(dtype)).itemsize


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class Dims(Sequence[int]):
    """A shape, which equals the tuple or list of its extents. One that is not known has no length."""

    MAX_DIMS = 8

    def __init__(self, shape: Iterable[int] | None = ()) -> None:
        self._extents = None if shape is None else list(map(operator.index, shape))
        if len(self._extents or ()) > self.MAX_DIMS:
            raise ValueError(f"a shape has at most {self.MAX_DIMS} dimensions, not {self._extents}")

    def _known(self) -> list[int]:
        if self._extents is None:
            raise ValueError("the shape is not known. The logger may have the reason")
        return self._extents

    def __len__(self) -> int:
        return len(self._known())

    def __iter__(self) -> Iterator[int]:
        return iter(self._known())

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[int, ...]: ...
    def __getitem__(self, index: int | slice) -> int | tuple[int, ...]:
        return tuple(self._known())[index]

    def __setitem__(self, index: Any, extent: Any) -> None:
        self._known()[index] = extent

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Dims):
            return self._extents == other._extents
        return isinstance(other, list | tuple) and self._extents == list(other)

    def __copy__(self) -> "Dims":
        return Dims(self._extents)

    def __repr__(self) -> str:
        return "(unknown)" if self._extents is None else repr(tuple(self._extents))


class _FixedRank(Dims):
    _rank: int

    def __init__(self, *extents: Any, **named: int) -> None:
        given = [*(extents[0] if len(extents) == 1 and not named else extents), *(named[key] for key in sorted(named))]
        if given and len(given) != self._rank:
            raise ValueError(f"{type(self).__name__} has {self._rank} dimensions, not {given}")
        super().__init__(given or [0] * self._rank)


class Dims2(_FixedRank):
    _rank = 2


class Dims3(_FixedRank):
    _rank = 3


class Dims4(_FixedRank):
    _rank = 4


class DimsHW(Dims2):
    h = property(lambda self: self[0], lambda self, extent: self.__setitem__(0, extent))
    w = property(lambda self: self[1], lambda self, extent: self.__setitem__(1, extent))


class Permutation(list[int]):
    pass


class DimsExprs(list[Any]):
    """A plugin's dimensions, as IDimensionExpr. It is made from a rank, or from others."""

    def __init__(self, dimensions: int | Iterable[Any] = 0) -> None:
        super().__init__([None] * dimensions if isinstance(dimensions, int) else dimensions)


class Weights:
    """Weights(array) keeps the array, without a copy if it is contiguous. Weights(type, ptr, count) keeps nothing."""

    def __init__(
        self, type: DataType | NDArray[Any] = DataType.FLOAT, ptr: int = 0, count: int = 0, *, a: Any = None
    ) -> None:
        if a is None and isinstance(type, DataType):
            self.dtype, self.ptr, self.size = type, int(ptr), count
            return
        self._array = np.require(type if a is None else a, requirements=["C", "A"])
        if self._array.dtype not in _DATA_TYPES:
            raise TypeError(f"weights cannot be {self._array.dtype}. Convert them, as with astype(np.float32)")
        self.dtype, self.ptr, self.size = _DATA_TYPES[self._array.dtype], self._array.ctypes.data, self._array.size

    @property
    def nbytes(self) -> int:
        return math.ceil(self.size * item_size(self.dtype))

    def numpy(self) -> NDArray[Any]:
        """A flat copy."""
        memory = ctypes.string_at(self.ptr, self.nbytes) if self.ptr else b""
        return np.frombuffer(bytearray(memory), nptype(self.dtype))

    def __len__(self) -> int:
        return self.size


WeightsLike: TypeAlias = Weights | NDArray[Any] | None


def weights_of(given: WeightsLike) -> Weights:
    """They refer to the memory of what was given, so keeping that is enough."""
    if isinstance(given, np.ndarray) and not (given.flags.c_contiguous and given.flags.aligned):
        raise TypeError("weights must be contiguous. Use np.ascontiguousarray, or Weights(array)")
    if not isinstance(given, Weights | np.ndarray | None):
        raise TypeError(f"expected Weights or a NumPy array, but got a {type(given).__name__}")
    return given if isinstance(given, Weights) else Weights(a=given)


def array_of(dtype: DataType, address: int, count: int) -> WeightsLike:
    weights = Weights(dtype, address, count)
    return weights.numpy() if dtype in _NUMPY_TYPES else weights
