"""ONNX's own tests, read from the installed onnx package."""

from pathlib import Path

import pytest

import onnx
from onnx_folders import check

DATA = Path(onnx.__file__).parent / "backend/test/data"
EXPECTED = f"--expected={Path(__file__).with_name('expected_failures.txt')}"


@pytest.mark.parametrize("mode", ["--reference", "--effort=0"])
def test_node_tests(mode):
    check(DATA / "node", DATA / "simple", mode, EXPECTED)


def write_as_exported(source, folder):
    """The same test as an exporter would write it: the first input has dynamic dimensions, and the rest are weights."""
    model, data_set = onnx.load(source / "model.onnx"), source / "test_data_set_0"
    graph = model.graph
    if not graph.input or not all(each.type.HasField("tensor_type") for each in graph.input):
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
