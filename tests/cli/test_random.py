"""Random operators draw afresh in each run, trip and call, and a seed repeats the sequence."""

import numpy as np
import pytest

from cli_support import model, outputs

DRAWS = {
    "RandomNormalLike": "y = RandomNormalLike<SEED>(x)",
    "RandomUniform": "y = RandomUniform<SEED, shape = [64]>()",
    "Bernoulli": "half = Constant<value = float {0.5}>() size = Shape(x) p = Expand(half, size) y = Bernoulli<SEED>(p)",
}


def drawing(body, seed="dtype = 1"):
    return model(f"(float[64] x) => (float[64] y) {{ {body.replace('SEED', seed)} }}")


@pytest.mark.parametrize("body", DRAWS.values(), ids=DRAWS)
def test_new_contexts_draw_afresh_unless_there_is_a_seed(body):
    assert outputs(drawing(body)) != outputs(drawing(body))
    seeded = drawing(body, "seed = 4.0")
    assert outputs(seeded) == outputs(seeded) != outputs(drawing(body, "seed = 5.0"))


def test_each_run_draws_afresh():
    seeded = drawing(DRAWS["RandomNormalLike"], "seed = 4.0")
    runs = [outputs(seeded, f"--iterations={count}")["y"] for count in (1, 3, 4)]
    assert len({tuple(run) for run in runs}) == 3


def test_trips_and_nodes_are_independent_and_normal():
    body = """step (int64 i, bool go) => (bool on, float[256] a, float[256] b) {
        on = Identity(go)
        a = RandomNormal<shape = [256], seed = 1.0>() b = RandomNormal<shape = [256], seed = 2.0>() }"""
    found = outputs(
        model(f"""(float[1] x) => (float[40, 256] y, float[40, 256] z) <int64 n = {{40}}, bool yes = {{1}}> {{
            y, z = Loop<body = {body}>(n, yes) }}""")
    )
    rows = np.array(found["y"] + found["z"], float)
    assert abs(rows.mean()) < 0.03
    assert abs(rows.std() - 1) < 0.03
    assert np.abs(np.corrcoef(rows) - np.eye(80)).max() < 0.3


def test_a_draw_is_one_value_for_all_its_readers():
    body = (
        "step (int64 i, bool go, float[64] a) => (bool on, float[64] b) { on = Identity(go) b = RandomUniformLike(a) }"
    )
    found = outputs(
        model(f"""(float[64] x) => (float[64] y, float[64] z, float[64] w) <int64 n = {{3}}, bool yes = {{1}}> {{
            noise = RandomUniformLike(x) y = Neg(noise) w = Loop<body = {body}>(n, yes, y)
            none = Sub(w, w) z = Add(noise, none) }}""")
    )
    assert found["z"] == [-value for value in found["y"]]


def test_verifying_fixes_the_seed():
    outputs(drawing(DRAWS["RandomNormalLike"]), "--verify")
