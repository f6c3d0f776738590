"""Ingot as ONNX Runtime's execution provider, on the GPU if there is one."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnxruntime.quantization import write_calibration_table
from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData

import ingot.onnxruntime
from small_models import DENSE, LOOKUP, POSITIVES, WEIGHTS, model, rows, saved

INGOT, CPU = ingot.onnxruntime.NAME, "CPUExecutionProvider"
ingot.onnxruntime.register()


def session_of(graph, alone=True, folder=None, **options):
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
    if folder:
        settings.enable_profiling, settings.profile_file_prefix = True, str(folder / "profile")
    providers = [(INGOT, {"trt_builder_optimization_level": 0, **options})]
    return onnxruntime.InferenceSession(model(graph).SerializeToString(), settings, providers, enable_fallback=0)


def providers_in_turn(session):
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [each["args"] for each in events if each["name"].endswith("_kernel_time")]
    return [
        step["provider"] if step["provider"] == INGOT else step["op_name"]
        for step in steps
        if "Memcpy" not in step["op_name"]
    ]


def test_one_engine_serves_every_shape_and_thread(caplog):
    session = session_of(DENSE)
    assert session.get_providers()[0] == INGOT
    session.run(None, {"x": rows(3)})
    caplog.set_level("DEBUG", "ingot")

    def check(count):
        y, best = session.run(None, {"x": rows(count)})
        np.testing.assert_array_equal(y, rows(count) @ WEIGHTS)
        np.testing.assert_array_equal(best, y.argmax(1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [0, 1, 500, *range(2, 30)]))
    assert caplog.text == ""


def test_sizes_may_depend_on_the_data():
    session = session_of(POSITIVES)
    for x in [1, -2, 3], [-1, -1], [], [4, 5, 6, 7]:
        assert session.run(None, {"x": np.array(x, np.float32)})[0].tolist() == [each for each in x if each > 0]


def test_strings_are_left_to_the_session(tmp_path):
    graph = """(float[N] x) => (float[N] y, string[N] text) {
        whole = Floor(x)
        number = Cast<to = 7>(whole)
        text = Cast<to = 8>(number)
        twice = StringConcat(text, text)
        long = Cast<to = 1>(twice)
        y = Add(long, whole)
    }"""
    session = session_of(graph, alone=False, folder=tmp_path)
    y, text = session.run(None, {"x": np.array([1.5, 23.25], np.float32)})
    assert (y.tolist(), text.tolist()) == ([12, 2346], ["1", "23"])
    assert providers_in_turn(session) == [INGOT, "Cast", "StringConcat", "Cast", INGOT]


def test_a_node_that_the_importer_refuses_is_left_too(tmp_path):
    graph = """(float[2, 2] x, int64[N] axes) => (float[?, ?] y) {
        positive = Relu(x)
        y = ReduceSum(positive, axes)
    }"""
    session = session_of(graph, alone=False, folder=tmp_path)
    assert session.run(None, {"x": WEIGHTS[:, :2].copy(), "axes": np.array([0])})[0].tolist() == [[1, 7]]
    assert providers_in_turn(session) == [INGOT, "ReduceSum"]


def test_a_loop_is_claimed_whole_with_what_it_captures():
    graph = """(float[2] x, int64 trips) => (float[2] y) <bool go = {1}, float[2] step = {1, 10}> {
        y = Loop<body = body (int64 i, bool on, float[2] sum) => (bool again, float[2] next) {
            again = Identity(on)
            scaled = Mul(x, step)
            next = Add(sum, scaled)
        }>(trips, go, x)
    }"""
    y = session_of(graph).run(None, {"x": np.array([1, 2], np.float32), "trips": np.array(3)})[0]
    assert y.tolist() == [4, 62]


def test_bound_outputs_are_written_in_place():
    session, y = session_of(DENSE), np.zeros((4, 3), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows(4))
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y, rows(4) @ WEIGHTS)


def test_profiles_bound_the_shapes():
    ends = {"min": "x:1x2,x:10x2", "opt": "x:2x2,x:10x2", "max": "x:4x2,x:20x2"}
    session = session_of(DENSE, **{f"trt_profile_{end}_shapes": shapes for end, shapes in ends.items()})
    for count in 4, 15:
        np.testing.assert_array_equal(session.run(["y"], {"x": rows(count)})[0], rows(count) @ WEIGHTS)
    with pytest.raises(Exception, match=r"'x' has shape \[7, 2\]"):
        session.run(None, {"x": rows(7)})


def test_an_engine_is_cached_for_its_weights_and_options(tmp_path):
    def engines_after(graph, **options):
        session = session_of(graph, trt_engine_cache_enable=True, trt_engine_cache_path=tmp_path / "cache", **options)
        result = session.run(None, {"ids": np.array([2, 0])})[0].tolist()
        return result, len(list((tmp_path / "cache").iterdir()))

    assert engines_after(LOOKUP) == engines_after(LOOKUP) == ([30, 10], 1)
    assert engines_after(LOOKUP.replace("30", "31")) == ([31, 10], 2)
    assert engines_after(LOOKUP, trt_fp16_enable=True) == ([30, 10], 3)


def test_int8_takes_onnx_runtimes_calibration_table(tmp_path):
    write_calibration_table(TensorsData(CalibrationMethod.MinMax, {"x": (np.float32([-4]), np.float32([4]))}), tmp_path)
    options = {"trt_int8_enable": True, "trt_int8_calibration_table_name": tmp_path / "calibration.flatbuffers"}
    y = session_of(DENSE, **options).run(["y"], {"x": np.array([[100, 0]], np.float32)})[0]
    np.testing.assert_allclose(y, [[4, 8, 12]], rtol=0.05)  # The input saturates at its range.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trt_fp16": 1}, "no option named trt_fp16"),
        ({"trt_fp16_enable": "yes"}, "must be True or False"),
        ({"trt_dla_enable": True}, "no DLA"),
        ({"trt_profile_min_shapes": "x:1x2"}, "must each give 'x' a shape"),
        ({"trt_int8_enable": 1, "trt_int8_calibration_table_name": __file__}, "not ONNX Runtime's"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(Exception, match=message):
        session_of(DENSE, **options)


def test_a_program_for_tensorrt_needs_only_one_more_line(tmp_path):
    program = f"""
from onnxruntime import InferenceSession
import onnxruntime, numpy
import ingot.onnxruntime; ingot.onnxruntime.register(as_tensorrt=True)
assert "TensorrtExecutionProvider" in onnxruntime.get_available_providers()
providers = [("TensorrtExecutionProvider", {{"device_id": 0, "trt_fp16_enable": True}}),
             "CUDAExecutionProvider", "{CPU}"]
session = InferenceSession({str(saved(LOOKUP, tmp_path / "model.onnx"))!r}, providers=providers)
print(session.get_providers()[0], session.run(None, {{"ids": numpy.array([1])}})[0])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "TensorrtExecutionProvider [20.]\n"), done.stderr
