"""No command writes over a file that it reads, or writes one file twice."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import onnx
from cli_support import INGOTEXEC, fails, model, npy, passes

OUTPUT_FLAGS = [
    "saveEngine",
    "timingCacheFile",
    "exportOutput",
    "exportProfile",
    "exportTimes",
    "exportLayerInfo",
    "exportReport",
]


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file() and file.parts[0] != "cache"}


@pytest.fixture
def command():
    """Reads a file of every kind. One file of weights is named only inside a branch."""
    flag = model(
        """(float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
        sum = Add(x, w)
        y = If(c) <then_branch = a () => (float[2] p) <float[2] v = {3, 4}> { p = Mul(sum, v) },
                   else_branch = b () => (float[2] q) { q = Neg(sum) }>
    }"""
    )
    proto = onnx.load("model.onnx")
    for weights in (proto.graph.initializer[0], proto.graph.node[1].attribute[0].g.initializer[0]):
        weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights), weights.name))
    onnx.save(proto, "model.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    for name, value in {"x": np.float32([1, 2]), "c": np.array(True)}.items():
        Path("samples", name).mkdir(parents=True)
        np.save(f"samples/{name}/0.npy", value)
    shutil.copy(INGOTEXEC.parent.parent / "lib/libclip_plugin.so", "plugin.so")
    files = f"--loadInputs=x:{npy('in:x.npy', [1, 2])}", "--refPair=1", f"--loadRefOutputs=y:{npy('y.npy', [0, 0])}"
    return flag, *files, "--plugins=plugin.so", "--int8", "--calibData=samples"


def is_refused(*flags):
    before = contents()
    return "Name another file" in fails(*flags).lines("E")[0] and contents() == before


@pytest.mark.parametrize("file", ["model.onnx", "w", "v", "in:x.npy", "y.npy", "plugin.so", "samples/x/0.npy"])
def test_an_input_is_not_overwritten_under_any_name(command, file):
    Path("soft").symlink_to(file)
    Path("hard").hardlink_to(file)
    Path("here").symlink_to(".")
    names = [file, Path(file).resolve(), f"samples/../{file}", f"here/{file}", "soft", "hard"]
    for flag, name in zip([*OUTPUT_FLAGS, "calib"], 2 * names, strict=False):
        assert is_refused(*command, f"--{flag}={name}"), (flag, name)


def test_nor_is_a_loaded_engine_or_a_cache():
    flag = model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    passes(flag, "--saveEngine=engine")
    assert is_refused("--loadEngine=engine", "--exportTimes=engine")
    assert is_refused("--loadEngine=engine", "--saveEngine=./engine")
    Path("ranges").write_text("TRT-8601-MinMaxCalibration\nx: 3c010204\n")
    assert is_refused(flag, "--int8", "--calib=ranges", "--saveEngine=ranges")


def test_two_outputs_may_share_only_a_device():
    flag = model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert is_refused(flag, "--saveEngine=new", "--exportTimes=./new")
    passes(flag, "--saveEngine=/dev/null", "--exportTimes=/dev/null")


def test_raw_dumps_of_similar_names_get_a_file_each():
    names = {"p": "a/b", "q": "a_b", "r": "a:b", "s": 300 * "n" + "1", "t": 300 * "n" + "2"}
    graph = """(float[1] x) => (float[1] p, float[1] q, float[1] r, float[1] s, float[1] t)
        { p = Neg(x) q = Add(x, x) r = Add(q, x) s = Add(r, x) t = Add(s, x) }"""
    for _ in range(2):
        passes(model(graph, rename=names), f"--loadInputs=x:{npy('x.npy', [1])}", "--dumpRawBindingsToFile")
    dumped = {file.name.split(".")[0][-5:]: np.fromfile(file, np.float32).item() for file in Path().glob("*.output.*")}
    assert dumped == {"a_b": 2, "a_b~2": -1, "a_b~3": 3, "nnnnn": 4, "nnn~2": 5}


def test_a_raw_dump_leaves_the_reference_that_it_is_compared_with():
    flag = model("(float[1] x) => (float[1] y) { y = Neg(x) }")
    np.float32([7]).tofile("y.output.1.fp32.raw")
    assert "should be 7" in fails(flag, "--loadRefOutputs=y:y.output.1.fp32.raw", "--dumpRawBindingsToFile").log
    assert np.fromfile("y.output.1.fp32.raw", np.float32) == [7]
