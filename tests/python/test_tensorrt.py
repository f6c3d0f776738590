"""The tensorrt module as programs use it."""

import gc
import io
import subprocess
import sys
from importlib.metadata import files
from pathlib import Path

import numpy as np
import pytest

import ingot.tensorrt as trt
from small_models import DENSE, WEIGHTS, model, rows, saved
from trt_bench import array_at


def add_profile(bench, least, most):
    profile = bench.builder.create_optimization_profile()
    profile.set_shape("x", min=least, opt=most, max=most)
    assert bench.config.add_optimization_profile(profile) >= 0


def test_the_usual_program(bench, tmp_path):
    with trt.OnnxParser(bench.network, bench.logger) as parser:
        assert parser.parse_from_file(str(saved(DENSE, tmp_path / "model.onnx")))
    assert [layer.type for layer in bench.network][0] == trt.LayerType.MATRIX_MULTIPLY  # noqa: RUF015
    assert bench.network.get_input(0).shape == (-1, 2)
    add_profile(bench, (1, 2), (8, 2))
    with bench.builder.build_serialized_network(bench.network, bench.config) as plan:
        (tmp_path / "engine").write_bytes(plan)
    with trt.Runtime(trt.Logger()) as runtime:
        engine = runtime.deserialize_cuda_engine((tmp_path / "engine").read_bytes())
    assert list(engine) == ["x", "y", "best"]
    assert not hasattr(engine, "num_bindings")
    assert engine.get_tensor_profile_shape("x", 0) == [(1, 2), (8, 2), [8, 2]]
    assert trt.nptype(engine.get_tensor_dtype("best")) == np.int64

    context = engine.create_execution_context()
    del engine, runtime
    gc.collect()
    assert context.infer_shapes() == ["x"]
    assert context.set_input_shape("x", (5, 2))
    x, y, best = rows(5), np.empty(context.get_tensor_shape("y"), np.float32), np.empty(5, np.int64)
    assert context.execute_v2([each.ctypes.data for each in (x, y, best)])
    np.testing.assert_array_equal(y, x @ WEIGHTS)


def test_values_behave_as_tensorrts_do():
    assert 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH) == 1
    assert trt.float32 and trt.float32 != trt.TensorFormat.LINEAR
    assert "FP16" in trt.BuilderFlag.__members__
    assert (trt.float16.itemsize, trt.volume(trt.Dims3(2, 3, 4)), trt.DimsHW(w=1, h=2)) == (2, 24, (2, 1))
    with pytest.raises(TypeError, match="float64"):
        trt.Weights(np.zeros(2))


def test_a_network_keeps_its_weights_and_its_layers_keep_it(bench):
    layer = bench.network.add_convolution_nd(bench.input((1, 1, 1, 2)), 1, (1, 1), np.full(1, 3, np.float32))
    layer.bias = np.full(1, 10, np.float32)
    output = layer.get_output(0)
    del layer
    gc.collect()
    litter = [np.zeros(1, np.float32) for _ in range(100)]
    seen = bench.network[0]
    seen.__class__ = trt.IConvolutionLayer
    assert (seen.kernel.tolist(), seen.stride_nd, len(litter)) == ([3], (1, 1), 100)
    assert bench.run(bench.build(output), x=[[[[1, 2]]]]) == [[[[[13, 16]]]]]


def test_the_parser_lists_what_it_cannot_run(bench):
    graph = "(float[2] x) => (float[2] y) { a = Relu(x) [odd] b = Unheard(a) y = Neg(b) }"
    parser = trt.OnnxParser(bench.network, bench.logger)
    assert parser.supports_model(model(graph).SerializeToString()) == (False, [([0], True), ([1], False), ([2], True)])
    assert (parser.num_errors, parser.get_error(0).node_operator()) == (1, "Unheard")
    assert "odd" in str(parser.get_error(0))
    assert parser.supports_operator("Conv") and not parser.supports_operator("Unheard")
    assert "Unheard" in bench.error()


def test_the_parser_takes_weights_from_memory(bench):
    parser, doubled = trt.OnnxParser(bench.network, bench.logger), 2 * WEIGHTS
    assert parser.load_model_proto(model(DENSE).SerializeToString())
    assert parser.load_initializer("w", doubled.ctypes.data, doubled.nbytes)
    assert parser.parse_model_proto()
    assert bench.run(bench.build(), x=[[1, 0]])[0] == [[2, 4, 6]]


class Calibrator(trt.IInt8MinMaxCalibrator):
    def __init__(self, batches, cache=None):
        super().__init__()
        self.batches, self.cache = iter(batches), cache

    def get_batch(self, names):
        self.batch = next(self.batches, None)
        return None if self.batch is None else [self.batch.ctypes.data]

    def read_calibration_cache(self):
        return self.cache

    def write_calibration_cache(self, cache):
        self.cache = bytes(cache)


def test_a_calibrator_gives_batches_and_then_its_cache(bench):
    bench.parse(DENSE)
    add_profile(bench, (1, 2), (2, 2))
    bench.config.set_flag(trt.BuilderFlag.INT8)
    bench.config.int8_calibrator = Calibrator([np.full((2, 2), 4, np.float32)])
    for _ in range(2):
        np.testing.assert_allclose(bench.run(bench.build(), x=[[100, 0]])[0], [[4, 8, 12]], rtol=0.05)
        bench.config.int8_calibrator = Calibrator([], bench.config.int8_calibrator.cache)


def test_what_a_callback_raises_is_logged_and_ctrl_c_passes(bench):
    class Monitor(trt.IProgressMonitor):
        def phase_start(self, *_):
            raise self.raised

    bench.parse(DENSE)
    bench.config.progress_monitor = monitor = Monitor()
    monitor.raised = ValueError("out of patience")
    assert bench.build() is None
    assert "out of patience" in bench.error()
    monitor.raised = KeyboardInterrupt()
    bench.logger.log = lambda *_: None
    with pytest.raises(KeyboardInterrupt):
        bench.build()
        for _ in range(1000):
            gc.isenabled()


def test_refitting_profiling_and_inspecting(bench):
    class Profiler(trt.IProfiler):
        def report_layer_time(self, layer_name, ms):
            layers.append(layer_name)

    bench.parse(DENSE)
    bench.config.set_flag(trt.BuilderFlag.REFIT)
    engine, layers = bench.build(), []
    refitter = trt.Refitter(engine, bench.logger)
    assert refitter.get_all_weights() == ["w"]
    assert refitter.set_named_weights("w", -WEIGHTS)
    gc.collect()
    assert refitter.refit_cuda_engine()
    context = engine.create_execution_context()
    context.profiler = Profiler()
    assert bench.run(engine, context, x=[[1, 0]])[0] == [[-1, -2, -3]]
    assert layers[0] in engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)
    assert engine.get_engine_stat(trt.EngineStat.TOTAL_WEIGHTS_SIZE) == WEIGHTS.nbytes


def test_plans_go_through_streams(bench):
    class Stream(trt.IStreamWriter, trt.IStreamReaderV2):
        file = io.BytesIO()

        def write(self, data):
            return self.file.write(data)

        def read(self, size, stream):
            return self.file.read(min(size, 100))

    bench.parse(DENSE)
    bench.config.set_flag(trt.BuilderFlag.WEIGHT_STREAMING)
    assert bench.builder.build_serialized_network_to_stream(bench.network, bench.config, Stream())
    Stream.file.seek(0)
    engine = trt.Runtime(bench.logger).deserialize_cuda_engine(Stream())
    engine.weight_streaming_budget_v2 = engine.streamable_weights_size
    assert bench.run(engine, x=[[1, 0]])[0] == [[1, 2, 3]]


def test_debug_tensors_reach_the_listener_and_are_no_bindings(bench):
    class Listener(trt.IDebugListener):
        def process_debug_tensor(self, addr, location, type, shape, name, stream):
            seen.append((name, array_at(addr, shape).tolist()))

    inner, seen = bench.network.add_unary(bench.input((2,)), trt.UnaryOperation.NEG).get_output(0), []
    inner.name = "inner"
    assert bench.network.mark_debug(inner)
    engine = bench.build(bench.network.add_activation(inner, trt.ActivationType.RELU).get_output(0))
    context = engine.create_execution_context()
    context.set_debug_listener(Listener())
    for _ in range(2):
        assert bench.run(engine, context, x=[1, -2]) == [[0, 2]]
        assert context.set_tensor_debug_state("inner", False)
    assert seen == [("inner", [-1, 2])]


def test_a_profile_keeps_the_values_of_shape_inputs(bench):
    ramp = bench.network.add_fill((), trt.FillOperation.LINSPACE)
    ramp.set_input(0, bench.input((1,), "size", trt.int32))
    profile = bench.builder.create_optimization_profile()
    profile.set_shape_input("size", [1], [2], [9])
    bench.config.add_optimization_profile(profile)
    engine = bench.build(ramp.get_output(0))
    assert engine.get_tensor_profile_values("size", 0) == profile.get_shape_input("size") == [[1], [2], [9]]
    assert bench.run(engine, size=[3]) == [[0, 1, 2]]


def stored_as(format, x):
    """From [N, C, H, W], by the definitions of the formats."""
    lanes = int(format.lstrip("CHW") or 1)
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % lanes), (0, 0), (0, 0)])
    if format.startswith("HWC"):
        return padded.transpose(0, 2, 3, 1).copy()
    return padded.reshape(len(x), -1, lanes, *x.shape[2:]).transpose(0, 1, 3, 4, 2).copy()


@pytest.mark.parametrize(("source", "target"), [("HWC", "CHW4"), ("CHW2", "HWC8"), ("HWC16", "CHW32")])
def test_inputs_and_outputs_take_other_formats(bench, source, target):
    bench.parse("(float[N, 5, 2, 3] x) => (float[N, 5, 2, 3] y) { y = Softmax<axis = 1>(x) }")
    for tensor, format in (bench.network.get_input(0), source), (bench.network.get_output(0), target):
        tensor.allowed_formats = 1 << int(getattr(trt.TensorFormat, format))
    add_profile(bench, (1, 5, 2, 3), (4, 5, 2, 3))
    engine, x = bench.build(), np.random.default_rng(0).normal(size=(2, 5, 2, 3)).astype(np.float32)
    assert (engine.get_tensor_format("y").name, engine.get_tensor_vectorized_dim("y")) == (target, 1)
    context = engine.create_execution_context()
    assert context.set_input_shape("x", x.shape)
    assert context.get_tensor_shape("y") == x.shape
    given, expected = stored_as(source, x), stored_as(target, np.exp(x) / np.exp(x).sum(1, keepdims=True))
    y = np.ones_like(expected)
    assert context.execute_v2([given.ctypes.data, y.ctypes.data])
    np.testing.assert_allclose(y, expected, atol=1e-6)
    assert context.get_tensor_strides("y")[0] * engine.get_tensor_components_per_element("y") == y[0].size


def test_what_ingot_does_not_do_fails_with_the_reason(bench):
    bench.parse(DENSE)
    bench.config.plugins_to_serialize = ["libmine.so"]
    assert bench.build() is None
    assert "libmine.so" in bench.error()


def test_ingot_alone_has_stubs_and_does_not_shadow_tensorrt():
    installed = {str(file) for file in files("ingot")}
    assert not any(file.startswith("tensorrt") for file in installed)
    assert "def execute_async_v3" in Path(trt.__file__).with_name("_bindings.pyi").read_text()


def test_polygraphy_converts_and_inspects_through_the_alias(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYGRAPHY_AUTOINSTALL_DEPS", "0")

    def polygraphy(*words):
        done = subprocess.run(
            [Path(sys.executable).with_name("polygraphy"), *words], capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    saved(DENSE, tmp_path / "model.onnx")
    shapes = ("--trt-min-shapes", "x:[1,2]", "--trt-opt-shapes", "x:[2,2]", "--trt-max-shapes", "x:[8,2]")
    polygraphy("convert", "model.onnx", "--fp16", "-o", "model.engine", *shapes)
    assert "max=(8, 2)" in polygraphy("inspect", "model", "model.engine", "--show", "layers")
    assert "MATRIX_MULTIPLY" in polygraphy(
        "inspect", "model", "model.onnx", "--display-as=trt", "--show", "layers", "attrs"
    )
