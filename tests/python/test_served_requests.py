"""Reading and batching requests, with no server."""

import json
from argparse import Namespace

import numpy as np
import pytest

import ingot
from ingot.serve.batching import Batcher
from ingot.serve.protocol import Codec, Refusal
from ingot.serve.stored_engine import read_engine
from small_models import DENSE, LOOKUP, RUNNING_SUM, WEIGHTS, model, rows

X = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
AS_BYTES = {**X, "parameters": {"binary_data_size": 8}}


@pytest.mark.parametrize(
    ("request_", "binary", "words"),
    [
        ([], b"", "JSON object"),
        ({}, b"", '"inputs" to be an array'),
        ({"inputs": []}, b"", "'x' is missing"),
        ({"inputs": [X, X]}, b"", "twice"),
        ({"inputs": [{**X, "name": "z"}]}, b"", r"inputs are \['x'\]"),
        ({"inputs": [{**X, "datatype": "FP64"}]}, b"", "FP32 in the model"),
        ({"inputs": [{**X, "shape": [-1, 2]}]}, b"", "shape"),
        ({"inputs": [{**X, "shape": [10**30, 2]}]}, b"", "shape"),
        ({"inputs": [{**X, "data": [1]}]}, b"", "1 values"),
        ({"inputs": [{**X, "data": [1, None]}]}, b"", "float32 values"),
        ({"inputs": [{**X, "data": [[1], 2]}]}, b"", "equal size"),
        ({"inputs": [{**X, "data": [1, 10**400]}]}, b"", "does not fit"),
        ({"inputs": [AS_BYTES]}, bytes(4), "needs 8 bytes"),
        ({"inputs": [AS_BYTES]}, bytes(12), "4 bytes at the end"),
        ({"inputs": [{**X, "parameters": {"shared_memory_region": "r"}}]}, b"", "not supported"),
        ({"inputs": [X], "outputs": [{"name": "z"}]}, b"", "not an output"),
    ],
)
def test_a_refusal_names_the_cause(request_, binary, words):
    header = json.dumps(request_).encode()
    with pytest.raises(Refusal, match=words):
        Codec("dense", ingot.Engine.build(model(DENSE), effort=0)).read(header + binary, str(len(header)))


def batcher(graph, **options):
    return Batcher(ingot.Engine.build(model(graph), **options), threads=1, most_rows=32)


def test_requests_run_together_within_the_profile():
    requests = [{"x": rows(count, count)} for count in (1, 2, 3, 1, 5)]
    results = batcher(DENSE, profiles={"x": [(1, 2), (4, 2), (4, 2)]}).run(requests)
    for request, result in zip(requests[:4], results, strict=False):
        assert result["y"].tolist() == (request["x"] @ WEIGHTS).tolist()
    assert results[0]["y"].base is results[1]["y"].base
    assert "[5, 2]" in str(results[4])


def test_a_bad_index_fails_only_its_own_request():
    first, bad, last = batcher(LOOKUP).run([{"ids": np.array([index])} for index in (2, 9, 1)])
    assert (first["y"].tolist(), bad.code, last["y"].tolist()) == ([30], "invalid_argument", [20])


@pytest.mark.parametrize(("dtype", "first"), [("float", 0), ("float", np.nan), ("int64", 0)])
def test_a_first_axis_that_is_not_a_batch_is_found_out(dtype, first):
    requests = [{"x": np.array(x, dtype.replace("float", "float32"))} for x in ([first, 2], [3, 4])]
    assert batcher(RUNNING_SUM.replace("float", dtype)).run(requests)[1]["y"].tolist() == [3, 7]


def test_a_model_that_mixes_rows_only_for_some_values_is_never_batched():
    scaled = """(float[N, 2] x) => (float[N, 2] y) <float ten = {10}> {
        sizes = Abs(x) largest = ReduceMax(sizes) scale = Max(largest, ten) y = Div(x, scale) }"""
    ones, large = batcher(scaled).run([{"x": np.full((1, 2), value, np.float32)} for value in (1, 500)])
    np.testing.assert_allclose([ones["y"], large["y"]], [[[0.1, 0.1]], [[1, 1]]], rtol=1e-6)


@pytest.mark.parametrize(("address", "trust_plans"), [(None, False), ("auto", False), ("auto", True)])
def test_replicas_are_told_to_trust_this_users_engine(address, trust_plans, tmp_path):
    ingot.Engine.build(model(DENSE), device="cpu", effort=0).save(tmp_path / "e")
    stored = read_engine(tmp_path / "e", Namespace(address=address, device="cpu", trust_plans=trust_plans))
    assert stored.is_trusted
    assert stored.load("cpu").context().run({"x": rows(2)})["y"].tolist() == (rows(2) @ WEIGHTS).tolist()


@pytest.mark.parametrize("trust_plans", [False, True])
def test_a_file_that_the_server_cannot_judge_is_trusted_only_on_request(trust_plans, tmp_path):
    (tmp_path / "e").write_bytes(b"not for this machine")
    stored = read_engine(tmp_path / "e", Namespace(address="auto", device="cpu", trust_plans=trust_plans))
    assert (stored.contents.tobytes(), stored.is_trusted) == (b"not for this machine", trust_plans)
