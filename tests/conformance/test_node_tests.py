"""ONNX's own tests, read from the installed onnx package."""

import shutil
from pathlib import Path

import pytest

import onnx
from onnx import numpy_helper
from onnx_folders import check, conformance, save_data_set

DATA = Path(onnx.__file__).parent / "backend/test/data"
EXPECTED = f"--expected={Path(__file__).with_name('expected_failures.txt')}"


def holds_only_tensors(graph):
    return all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output))


def load_value(file, declared):
    kind = declared.WhichOneof("value")
    if kind == "tensor_type":
        return numpy_helper.to_array(onnx.load_tensor(file))
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
    return numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))


def fits_an_engine(value):
    """An optional must be there, and a sequence's items must have one rank."""
    return len({item.ndim for item in value}) == 1 if isinstance(value, list) else value is not None


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Sequences and optionals are saved again as the tensors that hold them."""
    copies = tmp_path_factory.mktemp("node_tests")
    for source in (*(DATA / "node").iterdir(), *(DATA / "simple").iterdir()):
        graph = onnx.load(source / "model.onnx").graph
        if holds_only_tensors(graph):
            (copies / source.name).symlink_to(source)
            continue
        sides = [
            {
                port.name: load_value(source / f"test_data_set_0/{kind}_{i}.pb", port.type)
                for i, port in enumerate(ports)
            }
            for kind, ports in (("input", graph.input), ("output", graph.output))
        ]
        if all(fits_an_engine(value) for side in sides for value in side.values()):
            (copy := copies / source.name).mkdir()
            shutil.copy(source / "model.onnx", copy)
            save_data_set(copy, *sides)
    return copies


@pytest.mark.parametrize("mode", ["--reference", "--effort=0"])
def test_node_tests(folders, mode):
    check(folders, mode, EXPECTED)


def test_layers_that_the_first_pytorch_exported():
    """Those whose form changed before opset 7 are refused, as ONNX Runtime and TensorRT refuse them."""
    *failures, total = conformance(*DATA.glob("pytorch-*"), "--atol=1e-5").stdout.splitlines()
    assert total.startswith("83 of 117 passed")
    assert all("too old" in line or line.endswith("cannot be imported:") for line in failures)


def write_as_exported(source, folder):
    """The same test as an exporter would write it: the first input has dynamic dimensions, and the rest are weights."""
    model, data_set = onnx.load(source / "model.onnx"), source / "test_data_set_0"
    graph = model.graph
    if not graph.input or not holds_only_tensors(graph):
        return
    for index, declared in enumerate(graph.input[1:], 1):
        graph.initializer.append(onnx.load_tensor(data_set / f"input_{index}.pb"))
        graph.initializer[-1].name = declared.name
    del graph.input[1:]
    first = graph.input[0].type.tensor_type
    if first.elem_type != onnx.TensorProto.INT64 or len(first.shape.dim) > 1:  # Otherwise it may be a shape.
        for dimension in first.shape.dim:
            dimension.Clear()
    (folder / data_set.name).mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for file in data_set / "input_0.pb", *data_set.glob("output_*.pb"):
        (folder / data_set.name / file.name).symlink_to(file)


def test_node_tests_with_dynamic_shapes_and_constant_arguments(tmp_path):
    for source in (DATA / "node").iterdir():
        if "affine_grid" not in source.name or "expanded" not in source.name:  # Constant sizes would decide their Ifs.
            write_as_exported(source, tmp_path / source.name)
    check(tmp_path, EXPECTED)
