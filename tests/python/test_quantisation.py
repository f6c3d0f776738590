"""Calibration from Python."""

import pickle

import numpy as np
import pytest

import ingot
from small_models import WEIGHTS, model, rows

PRODUCT = "(float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 2, 3, -4, 5, 1}> { y = MatMul(x, w) }"
BATCHES = [rows(4), np.array([[127, 1]], np.float32)]


def build(io_types=None, **settings):
    return ingot.Engine.build(model(PRODUCT), effort=0, io_types=io_types, quantisation=ingot.Quantisation(**settings))


@pytest.mark.parametrize("form", [lambda x: x, lambda x: {"x": x, "label": 1}, lambda x: (x, "label")])
def test_samples_are_any_iterable_of_batches(form):
    engine = build(samples=map(form, BATCHES), method="min_max")
    assert engine.quantisation.ranges["x"] == 127
    assert [layer.dtype for layer in engine.quantisation.layers] == ["int8"]
    y = engine.context().run({"x": rows(3) + 0.25})["y"]
    np.testing.assert_allclose(y, rows(3) @ WEIGHTS, atol=0.2)


def test_a_folder_writes_a_cache_that_gives_the_same_ranges(tmp_path):
    np.save(tmp_path / "all.npy", np.concatenate(BATCHES))
    first = build(samples=tmp_path, cache=tmp_path / "cache")
    assert build(cache=tmp_path / "cache").quantisation == first.quantisation
    assert pickle.loads(pickle.dumps(first)).quantisation == first.quantisation


def test_a_budget_takes_a_generator():
    info = build(samples=(each + 0.3 for each in BATCHES), max_error=1e-5).quantisation
    assert info.layers[0].dtype == "float32" and info.layers[0].error > 1e-3 and info.error <= 1e-5


def test_int8_ports_have_scales():
    engine = build({"x": "int8"}, ranges={"x": 254})
    assert engine.quantisation.codes == {"x": (2, 0)}
    y = engine.context().run({"x": np.array([[1, 2]], np.int8)})["y"]
    np.testing.assert_allclose(y, [[2, 4]] @ WEIGHTS, atol=0.1)


def test_what_the_samples_raise_reaches_the_caller():
    def broken():
        yield BATCHES[0]
        raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        build(samples=broken())
    with pytest.raises(ValueError, match="no calibration samples"):
        build(samples=[])
    with pytest.raises(ValueError, match="'entropy'"):
        build(method="best")
