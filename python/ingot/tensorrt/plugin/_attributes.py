"""A plugin's attributes, as the fields that ONNX nodes and engines hold."""

import typing
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingot.tensorrt._bindings import PluginFieldType
from ingot.tensorrt._plugins import PluginField

_TEXTS = {str: PluginFieldType.CHAR, bytes: PluginFieldType.UNKNOWN}
_SCALARS = {int: np.int64, float: np.float64, bool: np.bool_}
_ELEMENTS: dict[type, PluginFieldType] = {
    np.bool_: PluginFieldType.INT8,
    np.int8: PluginFieldType.INT8,
    np.int16: PluginFieldType.INT16,
    np.int32: PluginFieldType.INT32,
    np.int64: PluginFieldType.INT64,
    np.float16: PluginFieldType.FLOAT16,
    np.float32: PluginFieldType.FLOAT32,
    np.float64: PluginFieldType.FLOAT64,
}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: type  # One of _TEXTS or _SCALARS, or the element of an array.

    @classmethod
    def annotated(cls, name: str, annotation: Any) -> "Attribute":
        if annotation in (*_TEXTS, *_SCALARS):
            return cls(name, annotation)
        # NDArray[T] is an alias of ndarray[shape, dtype[T]], which some releases of NumPy expand and others do not.
        element = annotation
        while arguments := typing.get_args(element):
            element = arguments[-1]
        if "ndarray" in str(annotation).lower() and element in _ELEMENTS:
            return cls(name, element)
        raise ValueError(
            f"'{name}' must be annotated as TensorDesc, int, float, bool, str, bytes or numpy.typing.NDArray[TYPE], "
            f"not {annotation}"
        )

    def check(self, value: Any) -> None:
        if self.kind not in _ELEMENTS:
            if type(value) is not self.kind:
                raise ValueError(f"'{self.name}' must be {self.kind.__name__}, not {type(value).__name__}")
        elif not isinstance(value, np.ndarray) or value.dtype != self.kind or value.ndim != 1:
            raise ValueError(f"'{self.name}' must be an array of {self.kind.__name__} with one axis, not {value!r}")

    def field(self, value: Any = None) -> PluginField:
        if self.kind in _TEXTS:
            return PluginField(self.name, value, _TEXTS[self.kind])
        data = None if value is None else np.atleast_1d(value)
        return PluginField(self.name, data, _ELEMENTS[_SCALARS.get(self.kind, self.kind)])

    def value_in(self, field: PluginField) -> Any:
        if self.kind in _TEXTS:
            return field.to_bytes().decode() if self.kind is str else field.to_bytes()
        values = np.asarray(field.data)
        if field.type in _TEXTS.values() or (self.kind in _SCALARS and values.size != 1):
            raise ValueError(f"'{self.name}' must be {self.kind.__name__}, but it is {field.type.name} {values}")
        return self.kind(values.item()) if self.kind in _SCALARS else values.astype(self.kind)
