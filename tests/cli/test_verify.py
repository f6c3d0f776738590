from pathlib import Path

import numpy as np
import pytest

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


def test_an_overflow_is_traced_to_its_node_and_mended():
    needs_a_gpu()
    error = fails(*overflowing(), "--fp16", "--verify", "--saveEngine=m.engine").log
    assert "MatMul_of_huge" in error and "beyond FP16's largest" in error and "--layerPrecisions=" in error
    assert not Path("m.engine").exists()
    mended = outputs(*overflowing(), "--fp16", "--verify=fix")["y"]
    assert np.allclose(np.float32(mended), 1440, rtol=1e-2)
