"""Values on their way in and out."""

import math
from pathlib import Path

import numpy as np
import pytest

import onnx
from cli_support import dense, fails, identity, model, npy, outputs, passes

X = np.array([[1, 2], [3, 4], [5, 6]], np.float32)

WRITERS = {
    "raw.bin": lambda file: X.tofile(file),
    "plain.npy": lambda file: np.save(file, X),
    "CAPITALS.NPY": lambda file: Path(npy("plain.npy", X)).rename(file),
    "one, two.npy": lambda file: np.save(file, X),
    "fortran.npy": lambda file: np.save(file, np.asfortranarray(X)),
    "big_endian.npy": lambda file: np.save(file, X.astype(">f4")),
    "double.npy": lambda file: np.save(file, X.astype(np.float64)),
    "half.npy": lambda file: np.save(file, X.astype(np.float16)),
    "tensor.pb": lambda file: onnx.save_tensor(onnx.numpy_helper.from_array(X), file),
}


@pytest.mark.parametrize("file", WRITERS)
def test_input_formats(file):
    WRITERS[file](file)
    shapes = ["--shapes=x:3x2"] if file == "raw.bin" else []
    assert outputs(identity("float", "[N, 2]"), *shapes, f"--loadInputs=x:{file}") == {"y": X.tolist()}


def test_integers_convert_only_if_they_fit():
    assert outputs(identity("int32"), f"--loadInputs=x:{npy('x.npy', [7, -8], np.int64)}") == {"y": [7, -8]}
    assert "do not fit" in fails(identity("int32"), f"--loadInputs=x:{npy('x.npy', [2**31], np.int64)}").log


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("int64", [-(2**63), 2**53 + 1]), ("uint64", [2**64 - 1]), ("bool", [1, 0]), ("double", [0.1, 1e-300])],
)
def test_outputs_are_exact(dtype, values):
    assert outputs(identity(dtype), f"--loadInputs=x:{npy('x.npy', values, dtype)}") == {"y": values}


def test_floats_round_trip():
    values = np.array([0.1, 1 / 3, 1e-42, 3.4e38, -0.0, math.inf, -math.inf, math.nan], np.float32)
    exported = outputs(identity("float"), f"--loadInputs=x:{npy('x.npy', values)}")["y"]
    assert np.array(exported, np.float32).tobytes() == values.tobytes()


def test_an_empty_tensor():
    assert outputs(identity("float"), f"--loadInputs=x:{npy('x.npy', [])}") == {"y": []}


def test_names_stay_text():
    name = '../"y"\\\né'
    flag = model("(float[1] x) => (float[1] y) { y = Neg(x) }", rename={"y": name})
    assert outputs(flag, f"--loadInputs=x:{npy('x.npy', [2])}", "--dumpRawBindingsToFile") == {name: [-2]}
    (dumped,) = Path().glob("*.output.1.fp32.raw")
    assert np.fromfile(dumped, np.float32).tolist() == [-2]


def lookup(rows):
    table = ", ".join(str(10 + row) for row in range(rows))
    return model(f"(int64[64] i) => (float[64] y) <float[{rows}] table = {{{table}}}> {{ y = Gather(table, i) }}")


@pytest.mark.parametrize(("rows", "values"), [(1, {10}), (2, {10, 11})])
def test_random_integers_are_valid_indices(rows, values):
    assert set(outputs(lookup(rows))["y"]) == values


def test_an_index_out_of_range_is_an_error():
    assert "out of range" in fails(lookup(2), f"--loadInputs=i:{npy('i.npy', [2] * 64, np.int64)}").lines("E")[0]


def test_reference_outputs():
    flags = dense(), f"--loadInputs=x:{npy('x.npy', [[1, 1]])}"
    np.array([0, 7, 9], np.float32).tofile("y.bin")
    assert "matches y.bin" in passes(*flags, "--loadRefOutputs=y:y.bin").log

    close = f"--loadRefOutputs=y:{npy('y.npy', [[0, 7, 9.5]])}"
    assert "1 of 3 elements: element 2 is 9 and should be 9.5" in fails(*flags, close).log
    passes(*flags, close, "--atol=0.6")
    passes(*flags, close, "--rtol=0.1")

    assert "shape 1x3, but y.npy has 3" in fails(*flags, f"--loadRefOutputs=y:{npy('y.npy', [0, 7, 9])}").log
    assert 'unknown name "z"; the model has "y"' in fails(*flags, "--loadRefOutputs=z:y.bin").log


def test_special_values_match_only_themselves():
    flags = identity("float"), f"--loadInputs=x:{npy('x.npy', [math.nan, math.inf, 1])}", "--rtol=1"
    passes(*flags, "--loadRefOutputs=y:x.npy")
    assert "3 of 3 elements" in fails(*flags, f"--loadRefOutputs=y:{npy('y.npy', [0, -math.inf, math.inf])}").log


def test_large_integers_are_compared_exactly():
    flags = identity("int64"), f"--loadInputs=x:{npy('x.npy', [2**60], np.int64)}"
    assert "1 of 1 elements" in fails(*flags, f"--loadRefOutputs=y:{npy('y.npy', [2**60 + 1], np.int64)}").log
