"""Tensors as a running plugin sees them."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ingot import _core
from ingot.tensorrt._bindings import PluginTensorDesc, TensorFormat
from ingot.tensorrt._values import nptype
from ingot.tensorrt.plugin._shapes import Shape

__all__ = ["Tensor"]

_CHANNELS_LAST = {
    TensorFormat.HWC: (2, 1),
    TensorFormat.HWC8: (2, 8),
    TensorFormat.HWC16: (2, 16),
    TensorFormat.DHWC: (3, 1),
    TensorFormat.DHWC8: (3, 8),
}
"""The axes of space, and what the channels are padded to a multiple of."""


class Tensor:
    """The engine's own memory, until the `impl` function returns.

    On a GPU `torch.as_tensor` and `cupy.asarray` take it, and on the CPU `numpy.asarray`. A dimension that a size
    tensor gives is at its upper bound.
    """

    def __init__(self, desc: PluginTensorDesc, data_ptr: int, stream: int, is_data_dependent: bool = False) -> None:
        self.shape, self.dtype, self.format, self.scale = Shape(desc), desc.type, desc.format, desc.scale
        self.data_ptr, self.is_data_dependent, self._stream = data_ptr, is_data_dependent, stream
        self._aliased: Tensor | None = None

    ndim = property(lambda self: len(self.shape))
    is_aliased = property(lambda self: self._aliased is not None)

    def numel(self) -> int:
        return self.shape.numel()

    def get_aliased(self) -> "Tensor | None":
        return self._aliased

    def aliased(self, shape: Iterable[int] | PluginTensorDesc | None = None) -> "Tensor":
        """The same memory, as another shape."""
        view = copy.copy(self)
        view.shape, view.is_data_dependent, view._aliased = Shape(self.shape if shape is None else shape), False, self
        if view.numel() > self.numel() or (view.numel() < self.numel() and not self.is_data_dependent):
            raise ValueError(f"a tensor of {self.shape} cannot be viewed as {view.shape}")
        return view

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        order, stored = list(range(self.ndim)), list(self.shape)
        if self.format in _CHANNELS_LAST:
            space, lanes = _CHANNELS_LAST[self.format]
            order.append(order.pop(-space - 1))
            stored[order[-1]] += -stored[order[-1]] % lanes
        elif self.format != TensorFormat.LINEAR:
            raise ValueError(f"strides cannot describe {self.format}. Use data_ptr")
        return tuple(math.prod(stored[each] for each in order[order.index(axis) + 1 :]) for axis in range(self.ndim))

    def _interface(self) -> dict[str, Any]:
        element = np.dtype(nptype(self.dtype))
        strides = tuple(stride * element.itemsize for stride in self.strides)
        layout = {"shape": tuple(self.shape), "strides": strides, "typestr": element.str}
        return {**layout, "data": (self.data_ptr, False), "version": 3}

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if _core.best_device() == "cpu":
            raise AttributeError("the engine runs on the CPU. Use numpy.asarray")
        return {**self._interface(), "stream": self._stream or None}

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if _core.best_device() != "cpu":
            raise AttributeError("the tensor is on a GPU. Use torch.as_tensor or cupy.asarray")
        return self._interface()
