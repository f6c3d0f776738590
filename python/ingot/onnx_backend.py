"""ONNX's standard backend interface: `ingot.onnx_backend.prepare(model, "CPU").run([array])`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx.backend.base import Backend, BackendRep, namedtupledict

import onnx
from ingot import Engine, Error, _core
from ingot._sequences import SHAPES
from ingot.engine import TensorInfo
from ingot.errors import ArgumentError


def _names(ports: list[TensorInfo]) -> list[str]:
    return [port.name for port in ports if not port.name.endswith(SHAPES)]


class IngotRep(BackendRep):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._context = engine.context()
        self._outputs = namedtupledict("Outputs", _names(engine.outputs))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays by name or in the model's order, or its only one. Outputs are found by name or position."""
        if not isinstance(inputs, Mapping):
            names = _names(self.engine.inputs)
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(arrays) != len(names):
                raise ArgumentError(f"the model takes {len(names)} inputs, {names}, but was given {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        return self._outputs(*self._context.run(inputs).values())


class IngotBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> IngotRep:
        """`kwargs` are those of Engine.build()."""
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}  # The test runner's.
        return IngotRep(Engine.build(model, device=device.lower(), **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Sequence[Any], device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [
                onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = onnx.helper.make_opsetid(
            node.domain, kwargs.pop("opset_version", onnx.defs.get_schema(node.op_type).since_version)
        )
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            Engine.build(model, device=device.lower(), effort=0)
        except Error:
            return False
        return True

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind = device.lower().partition(":")[0]
        return kind == "cpu" or (kind == "cuda" and _core.best_device().startswith("cuda"))


prepare = IngotBackend.prepare
run_model = IngotBackend.run_model
run_node = IngotBackend.run_node
is_compatible = IngotBackend.is_compatible
supports_device = IngotBackend.supports_device
