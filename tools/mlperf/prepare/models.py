"""Reading ONNX models, and putting nodes before and after them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .files import UserError

if TYPE_CHECKING:
    import onnx


def read_model(file: Path, with_weights: bool) -> onnx.ModelProto:
    import onnx

    try:
        return onnx.load(file, load_external_data=with_weights)
    except Exception as error:  # Protobuf, onnx and the file system each have their own.
        raise UserError(f"cannot read {file} as an ONNX model: {error}") from None


def weight_locations(part: Any) -> Iterator[str]:
    """Of the external data of every tensor in this part of a model."""
    if hasattr(part, "external_data"):
        yield from (entry.value for entry in part.external_data if entry.key == "location")
        return
    for field, value in part.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from weight_locations(each)


def extents(value: onnx.ValueInfoProto) -> list[int]:
    """With 0 for a dimension that is dynamic."""
    return [max(dimension.dim_value, 0) for dimension in value.type.tensor_type.shape.dim]


def fits(value: onnx.ValueInfoProto, sample: Sequence[int]) -> bool:
    shape = extents(value)
    return len(shape) == len(sample) + 1 and all(a in (0, b) for a, b in zip(shape[1:], sample, strict=True))


def describe(values: Iterable[onnx.ValueInfoProto]) -> str:
    from onnx import helper

    return ", ".join(map(helper.printable_value_info, values))


def element_type(dtype: DTypeLike) -> int:
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Editor:
    """Values go by their names. New nodes that do not depend on the model's own are put before those."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = model.graph
        self.opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        weights = {weight.name for weight in self.graph.initializer}
        self.inputs = [each for each in self.graph.input if each.name not in weights]
        self._early: set[str] = set()
        self._early_nodes = self._names = 0

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        from onnx import numpy_helper

        name = self._new_name("constant")
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        self._early.add(name)
        return name

    def nodes(self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any) -> list[str]:
        """An output that is given no name gets a new one."""
        from onnx import helper

        names = [name or self._new_name(op_type) for name in outputs]
        node = helper.make_node(op_type, inputs, names, names[0], **attributes)
        if self._early.issuperset(inputs):
            self.graph.node.insert(self._early_nodes, node)
            self._early_nodes += 1
            self._early.update(set(names) - {each.name for each in self.inputs})
        else:
            self.graph.node.append(node)
        return names

    def node(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        return self.nodes(op_type, inputs, [output], **attributes)[0]

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.node("Cast", value, to=element_type(dtype))

    def float_input(self, sample: Sequence[int]) -> tuple[onnx.ValueInfoProto, DTypeLike]:
        """The model's one input, and its type."""
        if len(self.inputs) != 1 or not fits(self.inputs[0], sample):
            shape = "x".join(map(str, sample))
            raise UserError(f"the model must have one input, of Nx{shape}, but it has {describe(self.inputs)}")
        for dtype in (np.float32, np.float16):
            if self.inputs[0].type.tensor_type.elem_type == element_type(dtype):
                return self.inputs[0], dtype
        raise UserError(f'the input "{self.inputs[0].name}" must be FP32 or FP16. Give the model as it was exported')

    def replace_input(self, old: onnx.ValueInfoProto, name: str, dtype: DTypeLike, sample: Sequence[int | str]) -> str:
        """The caller then adds the nodes that make the old input of the new one."""
        from onnx import helper

        batch = extents(old)[0] or old.type.tensor_type.shape.dim[0].dim_param or "batch"
        self.graph.input.remove(old)
        self.graph.input.insert(0, helper.make_tensor_value_info(name, element_type(dtype), [batch, *sample]))
        self._early.add(name)
        return name

    def replace_outputs(self, value: str, name: str, dtype: DTypeLike, sample: Sequence[int | None]) -> None:
        from onnx import helper

        self.node("Cast", value, output=name, to=element_type(dtype))
        del self.graph.output[:]
        self.graph.output.append(helper.make_tensor_value_info(name, element_type(dtype), [None, *sample]))

    def _new_name(self, kind: str) -> str:
        self._names += 1
        return f"mlperf/{kind}_{self._names}"
