"""Flags that change what is built: types, memory, refitting and plugins."""

from pathlib import Path

import numpy as np
import pytest

import onnx
from cli_support import INGOTEXEC, dense, fails, model, npy, outputs, passes

PLUGIN = INGOTEXEC.parent.parent / "lib/libclip_plugin.so"


def scaling(factor):
    Path("weights").mkdir(exist_ok=True)
    graph = "(float[1, 4096] x) => (float[1, 4096] y) <float[1] w = {0}> { y = Mul(x, w) }"
    file = f"weights/{factor}.onnx"
    model(graph, file)
    proto = onnx.load(file)
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(factor * np.arange(4096, dtype=np.float32), "w"))
    onnx.save(proto, file)
    return f"--onnx={file}"


def test_the_commands_of_version_8_work_under_trtexecs_name():
    assert INGOTEXEC.with_name("trtexec").resolve() == INGOTEXEC
    assert passes(dense(), "--shapes=x:1x2", "--saveEngine=m.engine", "--workspace=4096", "--fp16").lines("W") == []


@pytest.mark.parametrize(
    "flag", ["--memPoolSize=workspace:1.5G", "--memPoolSize=workspace:0", "--tacticSources=-cudnn,+CUBLAS"]
)
def test_limits_on_kernels_leave_the_result_alone(flag):
    assert outputs(dense(), flag, f"--loadInputs=x:{npy('x.npy', [[1, 1]])}") == {"y": [[0, 7, 9]]}


def test_io_formats_set_the_types_of_raw_files():
    np.array([1, 1], np.float16).tofile("x.bin")
    formats = ["--inputIOFormats=fp16:chw", "--outputIOFormats=int32:hwc8+chw"]
    passes(dense(), *formats, "--loadInputs=x:x.bin", "--dumpRawBindingsToFile")
    assert np.fromfile("y.output.1.3.int32.raw", np.int32).tolist() == [0, 7, 9]


def test_one_format_for_all_leaves_indices_alone():
    flag = model("(float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    log = passes(flag, "--inputIOFormats=fp16:chw").log
    assert 'Input "x": f16' in log
    assert 'Input "i": i64' in log


@pytest.mark.parametrize("flag", ["--refit", "--stripWeights"])
def test_refitting_takes_another_models_weights(flag):
    passes(scaling(1), flag, "--saveEngine=m.engine")
    assert (Path("m.engine").stat().st_size < 4 * 4096) == (flag == "--stripWeights")
    ones = f"--loadInputs=x:{npy('x.npy', np.ones((1, 4096)))}"
    assert outputs("--loadEngine=m.engine", "--refit", scaling(2), ones)["y"][0][:3] == [0, 2, 4]


def test_refitting_needs_a_refittable_engine_and_a_stripped_one_needs_refitting():
    passes(scaling(1), "--saveEngine=plain.engine")
    assert "--refit" in fails("--loadEngine=plain.engine", "--refit", scaling(2)).lines("E")[0]
    passes(scaling(1), "--stripWeights", "--saveEngine=stripped.engine")
    assert "--refit --onnx" in fails("--loadEngine=stripped.engine").lines("E")[0]


def test_a_plugin_is_needed_to_build_and_to_load():
    flag = model("(float[N] x) => (float[N] y) { doubled = Add(x, x) y = ClipTo<limit = 3.0>(doubled) }")
    assert "no plugin" in fails(flag).log
    passes(flag, f"--plugins={PLUGIN}", "--saveEngine=m.engine", "--device=cpu")
    assert "ClipTo" in fails("--loadEngine=m.engine").lines("E")[0]
    values = f"--loadInputs=x:{npy('x.npy', [-2, 1, 5])}"
    assert outputs("--loadEngine=m.engine", f"--staticPlugins={PLUGIN}", values) == {"y": [-3, 2, 3]}


def test_a_plugin_that_was_built_for_tensorrt_is_recognised():
    Path("old.so").write_bytes(PLUGIN.read_bytes().replace(b"libstdc++.so.6\0", b"libnvinfer.so.8"))
    assert "Build it again from its source" in fails(dense(), "--plugins=old.so").lines("E")[0]


def test_efficient_nms_is_built_in():
    flag = model("""(float[1, 3, 4] boxes, float[1, 3, 2] scores)
        => (int32[1, 1] count, float[1, 4, 4] kept, float[1, 4] best, int32[1, 4] classes) {
        count, kept, best, classes = EfficientNMS_TRT<max_output_boxes = 4, iou_threshold = 0.5, score_threshold = 0.2,
                                                      box_coding = 1, plugin_version = "1">(boxes, scores) }""")
    npy("boxes.npy", [[[2, 2, 4, 4], [2, 2, 4, 6], [9, 9, 2, 2]]])
    npy("scores.npy", [[[0.75, 0], [0.5, 0.25], [0, 1]]])
    assert outputs(flag, "--loadInputs=boxes:boxes.npy,scores:scores.npy") == {
        "count": [[3]],
        "kept": [[[8, 8, 10, 10], [0, 0, 4, 4], [0, -1, 4, 5], [0, 0, 0, 0]]],
        "best": [[1, 0.75, 0.25, 0]],
        "classes": [[1, 0, 1, 0]],
    }
