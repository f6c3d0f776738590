"""PyTorch's tensors and torch.compile, on the GPU if there is one."""

import subprocess
import sys

import pytest
import torch

import ingot
from small_models import DENSE, LOOKUP, POSITIVES, WEIGHTS, model, rows

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="there is no GPU")


def tensor(values):
    return torch.as_tensor(values, device=DEVICE)


@pytest.mark.parametrize("order", ["torch, ingot", "ingot, torch"])
def test_either_may_be_imported_first(order):
    program = f"""import {order}, onnx
model = torch.nn.Conv2d(8, 8, 3).to("{DEVICE}")
x = torch.rand(2, 8, 32, 32, device="{DEVICE}")
with torch.no_grad():
    torch.testing.assert_close(torch.compile(model, backend="ingot")(x), model(x), atol=5e-3, rtol=0)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_tensors_give_tensors_on_their_device():
    context = ingot.Engine.build(model(DENSE), device=torch.device(DEVICE)).context()
    for x in (tensor(rows(3)), tensor(rows(4))[1:], tensor(rows(2)).T.requires_grad_(), torch.as_tensor(rows(5))):
        y = context.run({"x": x})["y"]
        assert y.device == x.device
        assert y.tolist() == (x.detach().cpu().numpy() @ WEIGHTS).tolist()


def test_a_size_may_depend_on_the_data():
    assert ingot.Engine.build(model(POSITIVES)).context().run({"x": tensor([1.0, -2, 3])})["y"].tolist() == [1, 3]


def test_bfloat16():
    context = ingot.Engine.build(model("(bfloat16[2] x) => (bfloat16[2] y) { y = Neg(x) }")).context()
    assert context.run({"x": tensor([1, 2]).bfloat16()})["y"].tolist() == [-1, -2]


@needs_gpu
def test_a_run_is_ordered_on_the_current_stream():
    context, x = ingot.Engine.build(model(DENSE)).context(), tensor(rows(3))
    expected = (2 * rows(3) @ WEIGHTS + 1).tolist()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(5):
            torch.cuda._sleep(20_000_000)
            assert (context.run({"x": 2 * x})["y"] + 1).tolist() == expected


@needs_gpu
def test_any_librarys_gpu_arrays_are_ordered_by_dlpack():
    class Foreign:
        def __init__(self, held):
            self.__dlpack__, self.__dlpack_device__ = held.__dlpack__, held.__dlpack_device__

    context, x = ingot.Engine.build(model(DENSE)).context(), tensor(rows(3))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        y = torch.from_dlpack(context.run({"x": Foreign(2 * x)})["y"])
        assert y.is_cuda
        assert y.tolist() == (2 * rows(3) @ WEIGHTS).tolist()


@needs_gpu
def test_a_bad_index_is_reported_after_a_queued_run():
    context = ingot.Engine.build(model(LOOKUP)).context()
    context.run({"ids": tensor([7])})
    with pytest.raises(ValueError, match="out of range"):
        context.wait()


def network():
    nn = torch.nn
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)]
    return nn.Sequential(*layers).to(DEVICE).eval()


def assert_agrees(compiled, original, *inputs):
    with torch.no_grad():
        torch.testing.assert_close(compiled(*inputs), original(*inputs), atol=5e-3, rtol=0)


def test_compiling_follows_new_shapes_and_new_weights():
    original, other = network(), network()
    compiled = torch.compile(original, backend="ingot")
    for batch in (2, 3, 5):
        assert_agrees(compiled, original, torch.rand(batch, 3, 9, 9, device=DEVICE))
    original.load_state_dict(other.state_dict())
    assert_agrees(compiled, other, torch.rand(5, 3, 9, 9, device=DEVICE))


def test_compiling_a_transformer_in_fp16():
    layer = torch.nn.TransformerEncoderLayer(64, 2, 128, batch_first=True, activation=torch.nn.functional.silu)
    original = layer.to(DEVICE).eval()
    compiled = torch.compile(original, backend="ingot", dynamic=True, options={"precision": "fp16", "effort": 1})
    for length in (7, 12):
        x = torch.rand(2, length, 64, device=DEVICE)
        with torch.no_grad():
            torch.testing.assert_close(compiled(x), original(x), atol=3e-2, rtol=0)


def test_compiling_a_function_with_numbers_and_several_results():
    def function(x, scale):
        return {"sum": x.reshape(x.shape[0], -1).sum(1) * scale, "same": x, "rows": x.shape[0] + 1}

    compiled = torch.compile(function, backend="ingot")
    for count, scale in (2, 3), (4, 3), (5, 7), (6, 0.5), (6, 0.25):
        assert_agrees(compiled, function, torch.rand(count, 2, 2, device=DEVICE), scale)
