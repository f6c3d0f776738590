from pathlib import Path

import numpy as np
import pytest

import onnx
from cli_support import fails, model, npy, outputs, passes


def overflowing():
    """The middle product reaches 300 * 300 * 4, and the last one brings it back into FP16's range."""
    large, small = ", ".join(["300"] * 16), ", ".join(["0.001"] * 16)
    flag = model(f"""(float[1, 4] x) => (float[1, 4] y)
    <float[4, 4] up = {{{large}}}, float[4, 4] down = {{{small}}}> {{
        fine = MatMul(x, up)
        positive = Relu(fine)
        huge = MatMul(positive, up)
        still = Abs(huge)
        y = MatMul(still, down)
    }}""")
    return flag, f"--loadInputs=x:{npy('x.npy', [[0.25] * 4])}"


def needs_a_gpu():
    """The CPU computes in FP32 whatever is asked."""
    if "Default device: cpu" in passes("--doctor").log:
        pytest.skip("there is no GPU")


def test_a_right_engine_is_verified():
    assert "The engine matches the model" in passes(*overflowing(), "--verify").log


def detector(ending, output):
    """Scores from ten layers, whose last ranks the boxes by differences that FP16's weights lose."""
    layers = "\n".join(f"h{i + 1} = MatMul(h{i}, w{i})" for i in range(10))
    flag = model(f"""(float[1, 64] h0, float[1, 64, 4] boxes) => ({output} y, float[1, 64] aside)
    <int64[1] zero = {{0}}, int64[1] most = {{8}}, int64 last = {{2}},
     float overlap = {{0.5}}, float least = {{1.0001}}> {{
        {layers}
        aside = MatMul(h0, other)
        scores = Unsqueeze(h10, zero)
        {ending}
    }}""")
    weights = {f"w{i}": np.eye(64) * (1 + np.arange(64) * (i + 1) * 1e-7) for i in range(10)} | {
        "other": np.ones((64, 64))
    }
    proto = onnx.load("model.onnx")
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(w), name) for name, w in weights.items())
    onnx.save(proto, "model.onnx")
    boxes = 2 * np.arange(64).reshape(1, 64, 1) + [0, 0, 1, 1]
    return flag, f"--loadInputs=h0:{npy('h0.npy', np.ones((1, 64)))},boxes:{npy('boxes.npy', boxes)}", "--noTF32"


@pytest.mark.parametrize(
    ("ending", "output"),
    [
        ("y = NonMaxSuppression(boxes, scores, most, overlap)", "int64[N, 3]"),
        ("y = NonMaxSuppression(boxes, scores, most, overlap, least)", "int64[N, 3]"),
        (
            """kept = NonMaxSuppression(boxes, scores, most, overlap)
               rows = Gather<axis = 1>(kept, last)
               chosen = Gather<axis = 1>(boxes, rows)
               y = Sqrt(chosen)""",
            "float[1, N, 4]",
        ),
        ("best, rows = TopK(h10, most) y = Gather<axis = 1>(boxes, rows)", "float[1, 1, 8, 4]"),
    ],
    ids=["order", "count", "boxes", "top_k"],
)
def test_a_tipped_choice_is_mended_by_one_more_build(ending, output):
    flags = detector(ending, output)
    result = passes(*flags, "--fp16", "--verify=fix", "--builderOptimizationLevel=0")
    (rebuild,) = (line for line in result.lines("W") if "Building again" in line)
    assert "tipped" in rebuild and "MatMul_of_h1:" in rebuild and "MatMul_of_aside" not in rebuild


def test_an_overflow_is_traced_to_its_node_and_mended():
    needs_a_gpu()
    error = fails(*overflowing(), "--fp16", "--verify", "--saveEngine=m.engine").log
    assert "MatMul_of_huge" in error and "beyond FP16's largest" in error and "--layerPrecisions=" in error
    assert not Path("m.engine").exists()
    mended = outputs(*overflowing(), "--fp16", "--verify=fix")["y"]
    assert np.allclose(np.float32(mended), 1440, rtol=1e-2)
