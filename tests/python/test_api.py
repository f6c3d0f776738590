"""The module, as installed from its wheel."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ingot
import ingot.onnx_backend
import onnx
from small_models import DENSE, LOOKUP, POSITIVES, WEIGHTS, model, rows, saved


@pytest.fixture(scope="module")
def dense():
    return ingot.Engine.build(model(DENSE))


def test_the_main_job(tmp_path):
    ingot.Engine.build(saved(DENSE, tmp_path / "m.onnx"), profiles={"x": [(1, 2), (2, 2), (8, 2)]}).save(tmp_path / "e")
    engine = ingot.Engine.load(tmp_path / "e")
    assert engine.inputs == [("x", "float32", (-1, 2))]
    assert engine.profiles == [{"x": ingot.ShapeRange((1, 2), (2, 2), (8, 2))}]
    outputs = engine.context().run({"x": rows(5)})
    assert list(outputs) == ["y", "best"]
    assert outputs["y"].tolist() == (rows(5) @ WEIGHTS).tolist()
    assert outputs["best"].tolist() == (rows(5) @ WEIGHTS).argmax(1).tolist()


def test_the_wheel_has_ingotexec(tmp_path):
    command = [
        Path(sys.executable).with_name("ingotexec"),
        f"--onnx={saved(DENSE, tmp_path / 'm.onnx')}",
        "--duration=0",
    ]
    assert "&&&& PASSED" in subprocess.run(command, env={}, check=True, capture_output=True, text=True).stdout


def test_outputs_are_writable_and_outlive_later_runs_and_their_context(dense):
    context = dense.context()
    first = context.run({"x": rows(3)})["y"]
    context.run({"x": rows(3, seed=1)})
    del context
    first += 1
    assert first.tolist() == (rows(3) @ WEIGHTS + 1).tolist()


@pytest.mark.parametrize(
    "x",
    [np.asfortranarray(rows(4)), rows(8)[::-2], np.broadcast_to(rows(1), (3, 2)), rows(0)]
    + [np.frombuffer(bytes(offset) + rows(4).tobytes(), np.float32, offset=offset).reshape(4, 2) for offset in (0, 1)],
    ids=["fortran", "strided", "broadcast", "empty", "read-only", "unaligned"],
)
def test_any_layout_is_taken(dense, x):
    assert dense.context().run({"x": x})["y"].tolist() == (x @ WEIGHTS).tolist()


def test_jax_arrays_give_jax_arrays(dense):
    jax = pytest.importorskip("jax")
    y = dense.context().run({"x": jax.numpy.asarray(rows(3))})["y"]
    assert isinstance(y, jax.Array)
    assert y.tolist() == (rows(3) @ WEIGHTS).tolist()


def test_an_input_may_also_be_an_output():
    context = ingot.Engine.build(model("(float[2] x) => (float[2] x, float[2] y) { y = Neg(x) }")).context()
    assert {name: each.tolist() for name, each in context.run({"x": np.float32([1, 2])}).items()} == {
        "x": [1, 2],
        "y": [-1, -2],
    }


def test_python_may_exit_while_a_daemon_thread_runs(tmp_path):
    program = f"""import ingot, numpy, threading, time
context = ingot.Engine.build("{saved(DENSE, tmp_path / "m.onnx")}").context()
def work():
    while True:
        context.run({{"x": numpy.ones((2000, 2), "float32")}})
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_star_in_a_profile_covers_the_inputs_that_match():
    context = ingot.Engine.build(model(POSITIVES), profiles={"*": [(1,), (2,), (3,)]}).context()
    assert context.run({"x": np.ones(3, np.float32)})["y"].tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="1 to 3"):
        context.run({"x": np.ones(4, np.float32)})


@pytest.mark.parametrize("items", [[], [[1, 2, 3], [], [4]]])
def test_sequences_are_lists(items):
    graph = "(seq(float[N]) list, float[M] x) => (seq(float[K]) longer) { longer = SequenceInsert(list, x) }"
    inputs = {"list": [np.float32(item) for item in items], "x": np.float32([5, 6])}
    outputs = ingot.Engine.build(model(graph)).context().run(inputs)
    assert {name: [item.tolist() for item in value] for name, value in outputs.items()} == {"longer": [*items, [5, 6]]}


def test_a_size_may_depend_on_the_data():
    context = ingot.Engine.build(model(POSITIVES)).context()
    for x, y in ([1, -2, 3], [1, 3]), ([], []), ([-1, 4], [4]), ([-1], []):
        assert context.run({"x": np.array(x, np.float32)})["y"].tolist() == y


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, "'x' is missing"),
        ({"image": rows(1)}, "'image' is not an input"),
        ({"x": rows(1), "y": np.zeros((1, 3), np.float32)}, "'y' is not an input"),
        ({"x": np.zeros((1, 2))}, "f32 in the model, but the tensor is f64"),
        ({"x": np.zeros((1, 5), np.float32)}, r"shape \[1, 5\]"),
        ({"x": "text"}, "'x' is not an array of numbers"),
        (rows(1), "arrays by name"),
    ],
)
def test_mistakes_are_value_errors(dense, inputs, words):
    with pytest.raises(ValueError, match=words) as raised:
        dense.context().run(inputs)
    assert isinstance(raised.value, ingot.Error)


def test_errors_keep_their_kind(tmp_path):
    with pytest.raises(OSError, match="absent"):
        ingot.Engine.load(tmp_path / "absent")
    with pytest.raises(ingot.Error, match="ONNX model") as raised:
        ingot.Engine.load(model(DENSE).SerializeToString())
    assert pickle.loads(pickle.dumps(raised.value)).code == "invalid_engine"
    with pytest.raises(ValueError, match="out of range"):
        ingot.Engine.build(model(LOOKUP)).context().run({"ids": np.array([3])})
    with pytest.raises(ValueError, match="'fp16'"):
        ingot.Engine.build(model(DENSE), precision="half")


def test_an_engine_can_be_pickled_and_logs_its_loading(dense, caplog):
    with caplog.at_level(logging.INFO, "ingot"):
        engine = pickle.loads(pickle.dumps(dense))
    assert "Loaded" in caplog.text
    assert engine.context().run({"x": rows(2)})["y"].tolist() == (rows(2) @ WEIGHTS).tolist()


def test_refitting_verifying_and_profiling():
    engine = ingot.Engine.build(model(DENSE), refitting="allowed", io_types={"x": np.float16})
    inputs = {"x": rows(2).astype(np.float16)}
    assert engine.weights == [("w", "float32", (2, 3))]
    assert engine.refit({"w": -WEIGHTS}).context().run(inputs)["y"].tolist() == (rows(2) @ -WEIGHTS).tolist()
    assert engine.verify(inputs, model(DENSE)).passed
    assert [step.name for step in engine.context().profile(inputs)] == [
        layer["Name"] for layer in engine.layer_info()["Layers"]
    ]


def test_threads_share_a_context(dense):
    context = dense.context()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda seed: context.run({"x": rows(1 + seed % 5, seed)})["y"], range(200)))
    assert all(np.array_equal(y, rows(1 + seed % 5, seed) @ WEIGHTS) for seed, y in enumerate(results))


def test_other_threads_run_during_a_run():
    loop = """(int64 trips, float x) => (float y) { y = Loop(trips, "", x) <body = b (int64 i, bool go, float a)
        => (bool again, float next) { again = Identity(go) next = Cos(a) }> }"""
    context, started = ingot.Engine.build(model(loop)).context(), threading.Event()
    worker = threading.Thread(target=lambda: (started.set(), context.run({"trips": 50_000, "x": np.float32(1)})))
    interval, turns = sys.getswitchinterval(), 0
    sys.setswitchinterval(100)  # Now this thread runs only if that one lets go.
    try:
        worker.start()
        while worker.is_alive():
            turns += started.is_set()
            time.sleep(0)
    finally:
        sys.setswitchinterval(interval)
    assert turns > 10


def test_ctrl_c_stops_a_build():
    phases = []

    def progress(phase, done, total):
        phases.append(phase)
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        ingot.Engine.build(model(DENSE), progress=progress)
    assert phases == ["Importing"]


def test_the_onnx_backend():
    outputs = ingot.onnx_backend.prepare(model(DENSE), "CPU").run([rows(2)])
    assert outputs[0].tolist() == outputs["y"].tolist() == (rows(2) @ WEIGHTS).tolist()
    assert (
        ingot.onnx_backend.run_node(onnx.helper.make_node("Neg", ["a"], ["b"]), [rows(1)])[0].tolist()
        == (-rows(1)).tolist()
    )
    assert not ingot.onnx_backend.is_compatible(model("(string[1] a) => (string[1] b) { b = StringNormalizer(a) }"))


def test_enqueue_writes_into_the_callers_arrays():
    context, x = ingot.Engine.build(model(DENSE), device="cpu", effort=0).context(), {"x": rows(4)}
    assert context.output_shapes(x) == {"y": (4, 3), "best": (4,)}
    outputs = {"y": np.zeros((4, 3), np.float32), "best": np.zeros(4, np.int64)}
    assert context.enqueue(x, outputs) == {}
    np.testing.assert_array_equal(outputs["y"], rows(4) @ WEIGHTS)
    wrong = {"contiguous": np.zeros((3, 4), np.float32).T, r"shape \[4, 3\]": outputs["y"][:2], "f32": np.zeros((4, 3))}
    for message, y in wrong.items():
        with pytest.raises(ValueError, match=message):
            context.enqueue(x, outputs | {"y": y})


def test_enqueue_returns_outputs_that_are_sized_by_the_data():
    context = ingot.Engine.build(model(POSITIVES), device="cpu", effort=0).context()
    assert context.enqueue({"x": np.array([1, -2, 3], np.float32)}, {})["y"].tolist() == [1, 3]


def test_weights_may_be_given_apart_and_a_damaged_cached_engine_is_built_again(tmp_path):
    graph = model("(float[N, 2] x) => (float[N, 3] y) { y = MatMul(x, w) }")
    for _ in range(2):
        weights = WEIGHTS.copy()
        engine = ingot.Engine.build(graph, weights={"w": weights}, effort=0, engine_cache=tmp_path)
        weights[:] = 0
        np.testing.assert_array_equal(engine.context().run({"x": rows(3)})["y"], rows(3) @ WEIGHTS)
        (cached,) = tmp_path.iterdir()
        cached.write_bytes(cached.read_bytes()[:-9])


def test_each_kind_of_sparsity_has_a_cached_engine_of_its_own(tmp_path):
    graph = model("(float[1, 8] x) => (float[1, 2] y) { y = MatMul(x, w) }")
    weights = {"w": np.arange(16, dtype=np.float32).reshape(8, 2)}
    for sparsity, sums in ("force", [36, 40]), ("enable", [56, 64]), ("disable", [56, 64]):
        engine = ingot.Engine.build(graph, weights=weights, sparsity=sparsity, effort=0, engine_cache=tmp_path)
        assert engine.context().run({"x": np.ones((1, 8), np.float32)})["y"].tolist() == [sums]
    assert len(list(tmp_path.iterdir())) == 3
