"""--sparsity: what it prunes, and which layers it finds eligible."""

import json
from pathlib import Path

import numpy as np
import pytest

import onnx
from cli_support import fails, model, npy, outputs, passes

RANDOM = np.random.default_rng(0)
X, FIRST, SECOND = (RANDOM.standard_normal(shape, np.float32) for shape in [(3, 48), (48, 48), (48, 48)])


def pruned(weights, axis=0):
    last = np.moveaxis(weights, axis, -1)
    fours = last.reshape(-1, 4)
    ranks = np.argsort(np.argsort(-np.abs(fours), kind="stable"))
    return np.moveaxis(np.where(ranks < 2, fours, 0).reshape(last.shape), -1, axis)


def with_weights(nodes, file="model.onnx", x=X, **weights):
    """The flags that build and feed a model."""
    flag = model(f"(float{list(x.shape)} x) => (float y) {{ {nodes} }}", file)
    proto = onnx.load(file)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(proto, file)
    return flag, f"--loadInputs=x:{npy('x.npy', x)}", "--noTF32"


def two_layers(first, second, file="model.onnx"):
    return with_weights("h = MatMul(x, a) y = MatMul(h, b)", file, a=first, b=second)


def assert_gives(expected, *flags):
    np.testing.assert_allclose(np.array(outputs(*flags)["y"], float), expected, rtol=1e-4, atol=1e-3)


def eligible(*flags):
    passes(*flags, "--exportLayerInfo=layers.json")
    return [layer["HasSparseWeights"] for layer in json.loads(Path("layers.json").read_text())["Layers"]]


def test_an_unknown_mode_is_refused():
    assert "disable, enable, force" in fails(*two_layers(FIRST, SECOND), "--sparsity=on").lines("E")[0]


def test_enable_changes_no_result_and_tells_twin_layers_apart():
    flags = two_layers(pruned(FIRST), SECOND)
    assert_gives(X @ pruned(FIRST) @ SECOND, *flags, "--sparsity=Enable")
    assert eligible(*flags, "--sparsity=ENABLE") == [1, 0]
    assert eligible(*flags) == [0, 0]


def test_force_prunes_and_says_so():
    flags = (*two_layers(FIRST, SECOND), "--sparsity=force")
    assert_gives(X @ pruned(FIRST) @ pruned(SECOND), *flags)
    result = passes(*flags, "--verify")
    assert "in 2 tensors" in result.lines("W")[0]
    assert "2 steps have 2:4 sparse weights" in result.log


def test_force_follows_the_input_channels():
    assert_gives(X @ pruned(FIRST.T), *with_weights("y = Gemm<transB=1>(x, w)", w=FIRST), "--sparsity=force")
    flags = with_weights("y = Conv(x, w)", x=X.T[None], w=FIRST.reshape(16, 48, 3))
    assert_gives((pruned(FIRST.reshape(16, 48, 3), 1) * X.T).sum((1, 2)).reshape(1, 16, 1), *flags, "--sparsity=force")


@pytest.mark.parametrize("zero", [0, 3])
def test_force_prunes_codes_only_where_zero_stands_for_zero(zero):
    codes = (FIRST * 20).astype(np.int8)
    nodes = "w = DequantizeLinear(codes, scale, zero) y = MatMul(x, w)"
    flags = with_weights(nodes, codes=codes, scale=np.array(0.5, np.float32), zero=np.array(zero, np.int8))
    assert_gives(X @ (codes - zero if zero else pruned(codes)) / 2, *flags, "--sparsity=force")


def test_force_leaves_weights_that_something_else_reads():
    flags = with_weights("h = MatMul(x, w) total = ReduceSum(w) y = Add(h, total)", w=FIRST)
    assert_gives(X @ FIRST + FIRST.sum(), *flags, "--sparsity=force")


@pytest.mark.parametrize(("mode", "treated", "marks"), [("enable", np.array, [0, 0]), ("force", pruned, [1, 1])])
def test_a_refit_looks_at_its_new_weights(mode, treated, marks):
    passes(*two_layers(pruned(FIRST), pruned(SECOND)), f"--sparsity={mode}", "--refit", "--saveEngine=m.engine")
    flags = ("--loadEngine=m.engine", "--refit", *two_layers(SECOND, FIRST, "new.onnx")[:2])
    assert_gives(X @ treated(SECOND) @ treated(FIRST), *flags)
    assert eligible(*flags) == marks


def test_an_engine_that_is_planned_again_remembers_the_flag():
    flags = two_layers(FIRST, pruned(SECOND))
    passes(*flags, "--sparsity=enable", "--saveEngine=m.engine")
    assert eligible("--loadEngine=m.engine") == eligible("--loadEngine=m.engine", "--ignorePlans") == [0, 1]
