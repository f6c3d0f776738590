"""A definition as an IPluginV3 and its creator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ingot.tensorrt import _plugins as v3
from ingot.tensorrt._bindings import (
    DataType,
    DynamicPluginTensorDesc,
    IExprBuilder,
    PluginTensorDesc,
    TensorFormat,
    TensorRTPhase,
)
from ingot.tensorrt._values import DimsExprs
from ingot.tensorrt.plugin._attributes import Attribute
from ingot.tensorrt.plugin._combinations import AutoTuneCombination
from ingot.tensorrt.plugin._definition import Definition
from ingot.tensorrt.plugin._descriptions import SizeTensorDesc, TensorDesc, configured
from ingot.tensorrt.plugin._kernels import REFUSAL
from ingot.tensorrt.plugin._shapes import ShapeExpr, ShapeExprs
from ingot.tensorrt.plugin._tensors import Tensor

_AOT = Attribute("aot", bool)  # With which an ONNX node asks for the compiled kernel.
_ROLES = Attribute("roles of outputs", np.int32)  # Each is the input that it aliases, or one of these:
_PLAIN, _DATA_DEPENDENT = -1, -2


def _role_of(output: TensorDesc, inputs: list[TensorDesc]) -> int:
    if source := output.get_aliased():
        return inputs.index(source)
    return _DATA_DEPENDENT if any(extent.is_size_tensor for extent in output.shape_expr) else _PLAIN


class Plugin(v3.IPluginV3, v3.IPluginV3OneCore, v3.IPluginV3OneBuildV2, v3.IPluginV3OneRuntime):
    """Its clones are shallow, so it replaces its members and never changes them."""

    def __init__(
        self, definition: Definition, attributes: Mapping[str, Any], aot: bool, roles: Iterable[int] = ()
    ) -> None:
        definition.check_arguments(None, attributes)
        if aot or (definition.impl is None and definition.has_kernel):
            raise NotImplementedError(f"{definition.id}: {REFUSAL}")
        if definition.impl is None:
            raise ValueError(f"{definition.id} has no function to run. Decorate one with tensorrt.plugin.impl")
        self.plugin_name, self.plugin_namespace = definition.name, definition.namespace
        self._roles = list(roles)
        self.num_outputs = len(self._roles) or definition.output_count(attributes)
        self._definition, self._impl, self._attributes, self._tactic = definition, definition.impl, attributes, 0

    def _describe(self, shapes: Iterable[Iterable[Any]], types: Sequence[DataType | None]) -> list[TensorDesc]:
        inputs = [TensorDesc(ShapeExprs.from_tuple(each), dtype) for each, dtype in zip(shapes, types, strict=True)]
        outputs = self._definition.describe(inputs, self._attributes)
        self._roles = [_role_of(each, inputs) for each in outputs]
        return outputs

    def get_output_shapes(
        self, inputs: list[DimsExprs], shape_inputs: list[DimsExprs], expr_builder: IExprBuilder
    ) -> list[DimsExprs]:
        # Types are asked for next, when these expressions are gone.
        self._known = [
            [each.get_constant_value() if each.is_constant() else None for each in shape] for shape in inputs
        ]
        outputs = self._describe(inputs, [None] * len(inputs))
        for index, size in enumerate(outputs):
            if isinstance(size, SizeTensorDesc):
                bounds = size.opt._build(expr_builder), size.upper_bound._build(expr_builder)
                size._declared = ShapeExpr(expr_builder.declare_size_tensor(index, *bounds))
        return [DimsExprs(extent._build(expr_builder) for extent in each.shape_expr) for each in outputs]

    def get_output_data_types(self, input_types: list[DataType]) -> list[DataType]:
        self._combinations: list[AutoTuneCombination] | None = None
        types = [each.dtype for each in self._describe(self._known, input_types)]
        if None in types:
            raise ValueError(f"output {types.index(None)} of {self._definition.id} has no dtype")
        return [each for each in types if each is not None]

    def get_aliased_input(self, output_index: int) -> int:
        return max(self._roles[output_index], -1)

    def _accepting(self, tensors: Sequence[DynamicPluginTensorDesc], count: int) -> list[AutoTuneCombination]:
        """The combinations that allow the first `count` of these."""
        if self._combinations is None and self._definition.autotune is not None:
            described, inputs = list(map(configured, tensors)), self._definition.input_count
            values = {**self._attributes, "outputs": tuple(described[inputs:])}
            self._combinations = list(self._definition.autotune(described[:inputs], values))
        first = [each.desc for each in tensors[:count]]
        return [each for each in self._combinations or () if each._accepts(first, len(tensors))]

    def supports_format_combination(self, pos: int, in_out: list[DynamicPluginTensorDesc], num_inputs: int) -> bool:
        if self._definition.autotune is None:
            return in_out[pos].desc.format == TensorFormat.LINEAR
        return bool(self._accepting(in_out, pos + 1))

    def configure_plugin(self, inputs: list[DynamicPluginTensorDesc], outputs: list[DynamicPluginTensorDesc]) -> None:
        combinations = self._accepting(inputs + outputs, len(inputs + outputs))
        self._tactics = sorted({tactic for each in combinations for tactic in each._tactics})

    def get_valid_tactics(self) -> list[int]:
        return self._tactics

    def set_tactic(self, tactic: int) -> None:
        self._tactic = tactic

    def get_fields_to_serialize(self) -> v3.PluginFieldCollection:
        fields = (self._definition.attributes[name].field(value) for name, value in self._attributes.items())
        return v3.PluginFieldCollection([*fields, _ROLES.field(np.array(self._roles))])

    def enqueue(
        self,
        input_desc: list[PluginTensorDesc],
        output_desc: list[PluginTensorDesc],
        inputs: list[int],
        outputs: list[int],
        workspace: int,
        stream: int,
    ) -> None:
        sources = [Tensor(desc, address, stream) for desc, address in zip(input_desc, inputs, strict=True)]
        results = tuple(
            sources[role].aliased() if role >= 0 else Tensor(desc, address, stream, role == _DATA_DEPENDENT)
            for desc, address, role in zip(output_desc, outputs, self._roles, strict=True)
        )
        self._impl(sources, {**self._attributes, "outputs": results, "stream": stream, "tactic": self._tactic})


class Creator(v3.IPluginCreatorV3One):
    def __init__(self, definition: Definition) -> None:
        self.definition, self.name, self.plugin_namespace = definition, definition.name, definition.namespace
        self._attributes = {_AOT.name: _AOT, _ROLES.name: _ROLES, **definition.attributes}
        self.field_names = v3.PluginFieldCollection(
            each.field() for each in self._attributes.values() if each is not _ROLES
        )

    def create_plugin(self, name: str, field_collection: v3.PluginFieldCollection, phase: TensorRTPhase) -> Plugin:
        values = {field.name: self._attributes[field.name].value_in(field) for field in field_collection}
        aot = self._attributes[_AOT.name] is _AOT and values.pop(_AOT.name, False)
        roles = values.pop(_ROLES.name, ())
        return Plugin(self.definition, values, aot, roles)
