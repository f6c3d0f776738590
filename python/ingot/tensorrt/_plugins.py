"""The classes that plugins written in Python derive from, and their fields."""

import copy
import ctypes
from abc import ABC, abstractmethod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ingot.tensorrt._bindings import (
    DataType,
    DynamicPluginTensorDesc,
    IExprBuilder,
    IPluginResourceContext,
    PluginCapabilityType,
    PluginFieldType,
    PluginTensorDesc,
    TensorRTPhase,
)
from ingot.tensorrt._values import DimsExprs

__all__ = [
    "IPluginCapability",
    "IPluginCreator",
    "IPluginCreatorInterface",
    "IPluginCreatorV3One",
    "IPluginResource",
    "IPluginV2DynamicExt",
    "IPluginV3",
    "IPluginV3OneBuild",
    "IPluginV3OneBuildV2",
    "IPluginV3OneCore",
    "IPluginV3OneRuntime",
    "PluginField",
    "PluginFieldCollection",
    "PluginFieldCollection_",
]
_Self = TypeVar("_Self")
_Descs = list[PluginTensorDesc]
_Ranges = list[DynamicPluginTensorDesc]

_ELEMENTS: dict[PluginFieldType, type[np.generic]] = {
    PluginFieldType.FLOAT16: np.float16,
    PluginFieldType.FLOAT32: np.float32,
    PluginFieldType.FLOAT64: np.float64,
    PluginFieldType.INT8: np.int8,
    PluginFieldType.INT16: np.int16,
    PluginFieldType.INT32: np.int32,
    PluginFieldType.INT64: np.int64,
    PluginFieldType.BF16: np.uint16,
}
"""The other types are bytes."""


class PluginField:
    def __init__(self, name: str = "", data: Any = None, type: PluginFieldType = PluginFieldType.UNKNOWN) -> None:
        self.name, self.data, self.type = name, data, type

    def to_bytes(self) -> bytes:
        if self.data is None or isinstance(self.data, str):
            return (self.data or "").encode()
        if self.type in _ELEMENTS and self.type != PluginFieldType.BF16 and isinstance(self.data, np.ndarray):
            return self.data.astype(_ELEMENTS[self.type]).tobytes()
        return memoryview(self.data).tobytes()

    @property
    def size(self) -> int:
        return len(self.to_bytes()) // np.dtype(_ELEMENTS.get(self.type, np.uint8)).itemsize


def field_at(name: str, address: int, type: PluginFieldType, length: int) -> PluginField:
    element = np.dtype(_ELEMENTS.get(type, np.uint8))
    memory = ctypes.string_at(address, length * element.itemsize) if address else b""
    data: NDArray[Any] = np.frombuffer(bytearray(memory), element)
    return PluginField(name, data, type)


class PluginFieldCollection(list[PluginField]):
    pass


PluginFieldCollection_ = PluginFieldCollection


class _Cloned:
    def clone(self: _Self) -> _Self:
        return copy.copy(self)

    def destroy(self) -> None:
        pass


class _Configured(ABC):
    num_outputs: int

    @abstractmethod
    def supports_format_combination(self, pos: int, in_out: list[Any], num_inputs: int) -> bool: ...

    def configure_plugin(self, inputs: _Ranges, outputs: _Ranges, /) -> None:
        return None

    def get_workspace_size(self, inputs: list[Any], outputs: list[Any], /) -> int:
        return 0


class _Enqueued(ABC):
    @abstractmethod
    def enqueue(
        self,
        input_desc: _Descs,
        output_desc: _Descs,
        inputs: list[int],
        outputs: list[int],
        workspace: int,
        stream: int,
    ) -> int | None:
        """The addresses are on the engine's device."""


class IPluginV2DynamicExt(_Cloned, _Configured, _Enqueued):
    FORMAT_COMBINATION_LIMIT = 100
    plugin_type: str
    plugin_version, plugin_namespace = "1", ""

    @abstractmethod
    def get_output_datatype(self, index: int, input_types: list[DataType]) -> DataType: ...

    @abstractmethod
    def get_output_dimensions(
        self, output_index: int, inputs: list[DimsExprs], expr_builder: IExprBuilder
    ) -> DimsExprs: ...

    def serialize(self) -> bytes:
        return b""

    def initialize(self) -> int:
        return 0

    def terminate(self) -> None:
        pass


class IPluginV3(_Cloned):
    def get_capability_interface(self, type: PluginCapabilityType) -> Any:
        return self


class IPluginCapability:
    pass


class IPluginV3OneCore(IPluginCapability):
    plugin_name: str
    plugin_version, plugin_namespace = "1", ""


class IPluginV3OneBuild(IPluginCapability, _Configured):
    DEFAULT_FORMAT_COMBINATION_LIMIT = 100

    @abstractmethod
    def get_output_data_types(self, input_types: list[DataType]) -> list[DataType]: ...

    @abstractmethod
    def get_output_shapes(
        self, inputs: list[DimsExprs], shape_inputs: list[DimsExprs], expr_builder: IExprBuilder
    ) -> list[DimsExprs]: ...

    def get_valid_tactics(self) -> list[int]:
        return []

    def get_aliased_input(self, output_index: int) -> int:
        return -1


class IPluginV3OneBuildV2(IPluginV3OneBuild):
    pass


class IPluginV3OneRuntime(IPluginCapability, _Enqueued):
    def on_shape_change(self, inputs: _Descs, outputs: _Descs, /) -> None:
        pass

    def set_tactic(self, tactic: int) -> None:
        pass

    def attach_to_context(self, resource_context: IPluginResourceContext) -> IPluginV3:
        """By default the plugin's own clone."""
        assert isinstance(self, IPluginV3)
        return self.clone()

    def get_fields_to_serialize(self) -> PluginFieldCollection:
        return PluginFieldCollection()


class IPluginCreatorInterface:
    name: str
    plugin_version, plugin_namespace = "1", ""
    field_names: PluginFieldCollection | None = None


class IPluginCreator(IPluginCreatorInterface, ABC):
    @abstractmethod
    def create_plugin(self, name: str, field_collection: PluginFieldCollection) -> IPluginV2DynamicExt: ...

    @abstractmethod
    def deserialize_plugin(self, name: str, serialized_plugin: bytes) -> IPluginV2DynamicExt: ...


class IPluginCreatorV3One(IPluginCreatorInterface, ABC):
    @abstractmethod
    def create_plugin(self, name: str, field_collection: PluginFieldCollection, phase: TensorRTPhase) -> IPluginV3: ...


class IPluginResource(ABC):
    @abstractmethod
    def clone(self) -> "IPluginResource": ...

    @abstractmethod
    def release(self) -> None: ...
