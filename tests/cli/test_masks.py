"""A masked key has no say in attention, whatever it holds."""

import numpy as np
import pytest

from cli_support import model, npy, outputs


@pytest.mark.parametrize("flags", [[], ["--fp16"]], ids=["fp32", "fp16"])
@pytest.mark.parametrize("fill", ["-inf", "-1e9", "-1e4"])
@pytest.mark.parametrize(("queries", "keys", "valid"), [(4, 8, 5), (130, 520, 301)])
def test_nan_and_infinity_in_masked_keys(flags, fill, queries, keys, valid):
    generator = np.random.default_rng(0)
    q, k, v = (generator.normal(0, 0.5, (1, 2, rows, 64)) for rows in (queries, keys, keys))
    weights = np.exp(q @ k[:, :, :valid].swapaxes(2, 3))
    expected = weights / weights.sum(-1, keepdims=True) @ v[:, :, :valid]
    k[:, 0, valid:], k[:, 1, valid:] = np.nan, np.inf
    attention = model(f"""(float[1, 2, {queries}, 64] q, float[1, 2, {keys}, 64] k, float[1, 2, {keys}, 64] v,
            bool[1, 1, {queries}, {keys}] keep) => (float[1, 2, {queries}, 64] y) <float low = {{{fill}}}> {{
        turned = Transpose<perm = [0, 1, 3, 2]>(k)
        scores = MatMul(q, turned)
        masked = Where(keep, scores, low)
        weights = Softmax(masked)
        y = MatMul(weights, v)
    }}""")
    keep = npy("keep.npy", np.broadcast_to(np.arange(keys) < valid, (1, 1, queries, keys)), bool)
    inputs = f"--loadInputs=q:{npy('q.npy', q)},k:{npy('k.npy', k)},v:{npy('v.npy', v)},keep:{keep}"
    found = np.array(outputs(attention, inputs, "--builderOptimizationLevel=0", *flags)["y"], float)
    np.testing.assert_allclose(found, expected, atol=1e-2)
