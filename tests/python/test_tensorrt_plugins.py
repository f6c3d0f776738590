"""Plugins that are written in Python."""

import time

import numpy as np
import pytest

import ingot.tensorrt as trt
from trt_bench import array_at


class Scale(trt.IPluginV2DynamicExt):
    def __init__(self, factor):
        trt.IPluginV2DynamicExt.__init__(self)
        self.plugin_type, self.num_outputs, self.factor = "PythonScale", 1, factor

    def get_output_datatype(self, index, input_types):
        return input_types[0]

    def get_output_dimensions(self, output_index, inputs, expr_builder):
        return trt.DimsExprs(inputs[0])

    def supports_format_combination(self, pos, in_out, num_inputs):
        return in_out[pos].type == trt.float32

    def serialize(self):
        return str(self.factor).encode()

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        array_at(outputs[0], output_desc[0].dims)[:] = array_at(inputs[0], input_desc[0].dims) * self.factor


class ScaleCreator(trt.IPluginCreator):
    name = "PythonScale"
    field_names = trt.PluginFieldCollection([trt.PluginField("factor", np.array([]), trt.PluginFieldType.FLOAT32)])

    def create_plugin(self, name, fields):
        return Scale(float(fields[0].data[0]))

    def deserialize_plugin(self, name, data):
        return Scale(float(data))


def test_a_creator_is_found_from_onnx_and_restores_its_plugin(bench):
    registry, creator = trt.get_plugin_registry(), ScaleCreator()
    assert registry.register_creator(creator)
    assert registry.get_creator("PythonScale", "1") is creator
    bench.parse("(float[N] x) => (float[N] y) { y = PythonScale<factor = 2.5>(x) }")
    assert bench.run(bench.build(), x=[2, 4]) == [[5, 10]]
    assert registry.deregister_creator(creator)


def test_a_librarys_creator_is_usable_from_python(bench):
    assert trt.init_libnvinfer_plugins(bench.logger, "")
    creator = trt.get_plugin_registry().get_plugin_creator("EfficientNMS_TRT", "1", "")
    most = trt.PluginField("max_output_boxes", np.int32([2]), trt.PluginFieldType.INT32)
    plugin = creator.create_plugin("nms", trt.PluginFieldCollection([most]))
    layer = bench.network.add_plugin_v2([bench.input((1, 3, 4), "boxes"), bench.input((1, 3, 1))], plugin)
    assert layer.get_output(1).shape == (1, 2, 4)


class Third(trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuildV2, trt.IPluginV3OneRuntime):
    num_outputs = 1
    plugin_name = property(lambda self: type(self).__name__)

    def get_output_data_types(self, input_types):
        return [trt.float32, trt.int32][: self.num_outputs]

    def get_output_shapes(self, inputs, shape_inputs, expr_builder):
        return inputs[:1]

    def supports_format_combination(self, pos, in_out, num_inputs):
        return True


def apply(bench, plugin, x, shape_inputs=()):
    layer = bench.network.add_plugin_v3([x], list(shape_inputs), plugin)
    return bench.build(*map(layer.get_output, range(layer.num_outputs)))


def test_a_shape_input_gives_an_outputs_size(bench):
    class Ones(Third):
        def get_output_shapes(self, inputs, shape_inputs, expr_builder):
            return shape_inputs

        def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
            array_at(outputs[0], output_desc[0].dims)[:] = len(inputs)

    engine = apply(bench, Ones(), bench.input((1,)), [bench.input((2,), "shape", trt.int32)])
    assert bench.run(engine, x=[0], shape=[2, 1]) == [[[1], [1]]]
    assert bench.run(engine, x=[0], shape=[1, 3]) == [[[1, 1, 1]]]


def test_a_size_tensor_gives_an_outputs_size(bench):
    class Positives(Third):
        num_outputs = 2

        def get_output_shapes(self, inputs, shape_inputs, expr_builder):
            found = expr_builder.declare_size_tensor(1, inputs[0][0], inputs[0][0])
            return [trt.DimsExprs([expr_builder.constant(2), found]), trt.DimsExprs(0)]

        def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
            x = array_at(inputs[0], input_desc[0].dims)
            array_at(outputs[0], (2, (x > 0).sum()))[:] = x[x > 0], np.flatnonzero(x > 0)
            array_at(outputs[1], (1,), np.int32)[0] = (x > 0).sum()

    assert bench.run(apply(bench, Positives(), bench.input((4,))), x=[-1, 5, 0, 7]) == [[[5, 7], [1, 3]], 2]


def test_an_aliased_output_starts_as_its_input_which_others_still_see(bench):
    class Mark(Third):
        def get_aliased_input(self, output_index):
            return 0

        def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
            array_at(inputs[0], input_desc[0].dims)[0] = 9

    x = bench.input((2,))
    marked = bench.network.add_plugin_v3([x], [], Mark()).get_output(0)
    change = bench.network.add_elementwise(marked, x, trt.ElementWiseOperation.SUB).get_output(0)
    assert bench.run(bench.build(marked, change), x=[1, 2]) == [[9, 2], [8, 0]]


def test_the_fastest_tactic_that_works_is_kept(bench):
    class Timed(Third):
        def get_valid_tactics(self):
            return [1, 2, 3]

        def set_tactic(self, tactic):
            self.tactic = tactic

        def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
            time.sleep({1: 0.05, 3: 0}[self.tactic])
            array_at(outputs[0], (1,))[0] = self.tactic

    assert bench.run(apply(bench, Timed(), bench.input((1,))), x=[0]) == [[3]]


@pytest.mark.parametrize(("format", "stored"), [(trt.TensorFormat.HWC8, (1, 2, 8)), (trt.TensorFormat.CHW2, (2, 2, 2))])
def test_a_plugin_is_given_the_format_that_it_asks_for(bench, format, stored):
    class Arranged(Third):
        def supports_format_combination(self, pos, in_out, num_inputs):
            return in_out[pos].desc.format == format

        def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
            assert (input_desc[0].dims, input_desc[0].format) == ((3, 1, 2), format)
            array_at(outputs[0], stored)[:] = array_at(inputs[0], stored)[:, ::-1]  # It mirrors the width.

    engine = apply(bench, Arranged(), bench.input((3, 1, 2)))
    assert bench.run(engine, x=[[[1, 2]], [[3, 4]], [[5, 6]]]) == [[[[2, 1]], [[4, 3]], [[6, 5]]]]
