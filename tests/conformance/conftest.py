import pytest

import onnx
from onnx_folders import check, parse, write


@pytest.fixture
def agree(tmp_path):
    """Checks one engine against ONNX Runtime on each data set. The arguments are those of onnx_folders.write."""

    def run(graph, *data_sets, tolerance=1e-4, **options):
        check(write(tmp_path, graph, *data_sets, **options), f"--rtol={tolerance}", f"--atol={tolerance}")

    return run


@pytest.fixture
def same_as(tmp_path):
    """Checks nodes that ONNX Runtime cannot run against its answer for others. Both give `y`."""

    def run(inputs, nodes, plain, constants, **given):
        graph = f"({inputs}) => (y) <{constants}> {{ @ }}"
        write(tmp_path, graph.replace("@", plain), given)
        onnx.save(parse(graph.replace("@", nodes)), tmp_path / "model.onnx")
        check(tmp_path, "--rtol=1e-4", "--atol=1e-4")

    return run
