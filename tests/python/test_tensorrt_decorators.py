"""Plugins that are functions with the decorators of tensorrt.plugin."""

import subprocess
import sys
import time

import numpy as np
import numpy.typing as npt
import pytest

import ingot.tensorrt as trt
import ingot.tensorrt.plugin as trtp


@trtp.register("tests::wrap")
def describe_wrap(x: trtp.TensorDesc, pads: npt.NDArray[np.int32], gain: float, mode: str) -> tuple[trtp.TensorDesc]:
    y = x.like()
    y.shape_expr[x.ndim - 1] += int(pads.sum())
    return (y,)


@trtp.impl("tests::wrap")
def wrap(x, mode, pads, gain, outputs, stream):
    np.asarray(outputs[0])[:] = gain * np.pad(x, pads, mode)


def apply(bench, call):
    layer = bench.network.add_plugin(call)
    return bench.build(*map(layer.get_output, range(layer.num_outputs)))


def test_attributes_and_dynamic_shapes_go_through_a_saved_engine(bench):
    engine = apply(bench, trtp.op.tests.wrap(bench.input((-1,)), pads=np.int32([1, 2]), gain=0.5, mode="wrap"))
    assert bench.run(engine, x=[2, 4, 6]) == [[3, 1, 2, 3, 1, 2]]
    assert bench.run(engine, x=[2, 4]) == [[2, 1, 2, 1, 2]]


def test_an_onnx_node_finds_it(bench):
    node = 'wrap<plugin_namespace = "tests", pads = [0, 1], gain = 2.0, mode = "edge", aot = 0>'
    bench.parse(f"(float[2] x) => (float[N] y) {{ y = {node}(x) }}")
    assert bench.run(bench.build(), x=[1, 2]) == [[2, 4, 4]]


def test_shapes_are_formulas(bench):
    @trtp.register("tests::formulas", lazy_register=True)
    def describe(x: trtp.TensorDesc, limit: int, flag: bool, blob: bytes) -> trtp.TensorDesc:
        n, width = x.shape_expr
        assert width.constant_value() == 2 and not n.is_constant
        extents = trtp.cdiv(n, 2), trtp.min(x.shape_expr.numel(), limit), trtp.max(9 - n, 1) // 2, (n >= 3) + (n != 1)
        return trtp.from_shape_expr(extents, trt.int32)

    @trtp.impl("tests::formulas")
    def run(x, flag, blob, outputs):
        np.asarray(outputs[0])[:] = blob[1] + flag

    assert trt.get_plugin_registry().get_creator("formulas", "1", "tests") is None
    engine = apply(bench, trtp.op.tests.formulas(bench.input((-1, 2)), limit=5, flag=True, blob=b"\0\7"))
    np.testing.assert_array_equal(bench.run(engine, x=np.ones((3, 2)))[0], np.full((2, 5, 3, 2), 8), strict=True)
    assert np.shape(bench.run(engine, x=np.ones((2, 2)))[0]) == (1, 4, 3, 1)


@pytest.mark.parametrize("dtype", [trt.int32, trt.int64])
def test_a_size_tensor_gives_a_dimension(bench, dtype):
    @trtp.register(f"tests::nonzero_{dtype.name}")
    def describe(x: trtp.TensorDesc) -> tuple[trtp.TensorDesc, trtp.TensorDesc]:
        count = trtp.size_tensor(x.shape_expr.numel() // 2, x.shape_expr.numel())
        count.dtype = dtype
        return trtp.from_shape_expr((count.expr(), 2), trt.int32), count

    @trtp.impl(f"tests::nonzero_{dtype.name}")
    def run(x, outputs, stream):
        found = np.argwhere(x)
        np.asarray(outputs[0].aliased(found.shape))[:] = found
        np.asarray(outputs[1])[...] = len(found)

    engine = apply(bench, getattr(trtp.op.tests, f"nonzero_{dtype.name}")(bench.input((2, 3))))
    assert bench.run(engine, x=[[0, 5, 0], [7, 0, 0]]) == [[[0, 1], [1, 0]], 2]


def test_an_aliased_output_is_changed_through_its_input(bench):
    @trtp.register("tests::bump")
    def describe(step: trtp.TensorDesc, x: trtp.TensorDesc) -> trtp.TensorDesc:
        return x.aliased()

    @trtp.impl("tests::bump")
    def run(step, x, outputs, stream):
        assert outputs[0].get_aliased() is x
        np.asarray(x)[:] += np.asarray(step)

    assert bench.run(apply(bench, trtp.op.tests.bump(bench.constant([3]), bench.input((2,)))), x=[1, 2]) == [[4, 5]]


def test_autotuning_chooses_a_type_a_format_and_the_fastest_tactic(bench):
    seen = []

    @trtp.register("tests::tuned")
    def describe(x: trtp.TensorDesc) -> trtp.TensorDesc:
        return x.like()

    @trtp.autotune("tests::tuned")
    def tune(x, outputs):
        assert x.shape.max == (3, 1, 2)
        chosen = trtp.AutoTuneCombination(tactics=[1, 2])
        chosen.pos([0, 1], "INT8|FP16", "HWC8")
        return [trtp.AutoTuneCombination("FP32|FP16, FP16|FP32", "LINEAR", [3]), chosen]

    @trtp.impl("tests::tuned")
    def run(x, outputs, stream, tactic):
        time.sleep(0.02 if tactic == 1 else 0)
        seen.append((x.dtype, x.format, x.strides))
        np.asarray(outputs[0])[:] = np.asarray(x)[::-1] * tactic

    engine = apply(bench, trtp.op.tests.tuned(bench.input((3, 1, 2))))
    assert bench.run(engine, x=[[[1, 2]], [[3, 4]], [[5, 6]]]) == [[[[10, 12]], [[6, 8]], [[2, 4]]]]
    assert seen[-1] == (trt.float16, trt.TensorFormat.HWC8, (1, 16, 8))


def test_mistakes_are_explained(bench):
    x, good = bench.input((2,)), {"pads": np.int32([0, 0]), "gain": 1.0, "mode": "edge"}

    def listed(x: trtp.TensorDesc, sizes: list[int]) -> trtp.TensorDesc: ...

    for mistake, message in [
        (lambda: trtp.op.tests.wrap(x, x, **good), "takes 1 inputs, not 2"),
        (lambda: trtp.op.tests.wrap(x, gain=1.0), "takes the attributes"),
        (lambda: trtp.op.tests.wrap(x, **good | {"pads": np.int64([0, 0])}), "must be an array of int32"),
        (lambda: trtp.register("tests::wrap")(describe_wrap), "registered already"),
        (lambda: trtp.register("bare")(describe_wrap), "namespace::name"),
        (lambda: trtp.register("tests::listed")(listed), "'sizes' must be annotated as"),
        (lambda: trtp.impl("tests::absent"), "Describe it first"),
        (lambda: trtp.impl("tests::wrap")(lambda x, gian, outputs: None), "it takes: gian, outputs"),
        (lambda: trtp.AutoTuneCombination("FP32, F16"), '"F16" is not one of'),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    assert bench.run(apply(bench, trtp.op.tests.wrap(x, **good | {"mode": "no such"})), x=[1, 2]) is None
    assert "no such" in bench.error()


def test_what_ingot_does_not_do_gives_the_reason(bench):
    @trtp.register("tests::compiled")
    def describe(x: trtp.TensorDesc) -> trtp.TensorDesc:
        return x.like()

    @trtp.aot_impl("tests::compiled")
    def kernel(x, outputs, tactic) -> tuple[str, str, trtp.KernelLaunchParams, trtp.SymExprs]: ...

    class Selector(trt.IAlgorithmSelector):
        def select_algorithms(self, context: trt.IAlgorithmContext, choices): ...

    x = bench.input((2,))
    for attempt, reason in [
        (lambda: bench.network.add_plugin(trtp.op.tests.compiled(x)), "Give it a tensorrt.plugin.impl function"),
        (lambda: bench.network.add_plugin(trtp.op.tests.compiled(x), aot=True), "do not ask for aot"),
        (Selector, "Use a timing cache"),
        (lambda: setattr(bench.config, "algorithm_selector", object()), "Use a timing cache"),
        (lambda: bench.config.create_timing_cache(b"").queryKeys(), "has no keys"),
        (lambda: bench.network.add_moe(x, x, x), "mixtures of experts"),
    ]:
        with pytest.raises(NotImplementedError, match=reason):
            attempt()


def test_tensorrts_own_name_gives_the_same_module():
    program = "import tensorrt.plugin as a; from tensorrt import plugin as b; import ingot.tensorrt.plugin as c"
    subprocess.run([sys.executable, "-c", program + "; assert a is b is c"], check=True)
