"""A model that cannot run is refused with its cause."""

import pytest

import onnx
from onnx_folders import conformance, parse, write

RELU = "(float[2] x) => (float[2] y) { y = Relu(x) }"


def refusal(folder, model=None):
    if model is not None:
        onnx.save(model, folder / "model.onnx")
    result = conformance(folder, "--reference")
    assert result.returncode == 1
    assert "crashed" not in result.stdout and "not ingot::Error" not in result.stdout
    return result.stdout


def test_every_unsupported_node_is_named_at_once(tmp_path):
    graph = """(float[2] x, bool c) => (float[2] y) {
        [first] a = local.Strange(x)
        b = Relu(a)
        y = If(c) <then_branch = p () => (float[2] t) { [inner] t = local.Stranger(b) },
                   else_branch = q () => (float[2] e) { [coloured] e = Relu<colour = 1>(x) }>
    }"""
    message = refusal(tmp_path, parse(graph))
    for part in "3 nodes", "'first' (local.Strange)", "'inner' (local.Stranger)", "attribute 'colour'":
        assert part in message


@pytest.mark.parametrize(
    "node, cause",
    [
        ("Add(x, missing)", "'missing' is not an input"),
        ("Add(x)", "input 1 is missing"),
        ("Add(x, ids)", "i64"),
        ("Softmax<axis = 2>(x)", "axis 2 is out of range for rank 2"),
        ("Softmax<axis = 1.0>(x)", "attribute 'axis' has the wrong type"),
        ("MatMul(x, x)", "[2, 3]"),
        ("Reshape(x, five)", "cannot reshape [2, 3] to [5]"),
        ('Pad<mode = "mirror">(x, five)', "mode is 'mirror', but must be one of constant, reflect"),
        ('Einsum<equation = "ij->ik">(x)', "unknown or repeated label"),
        ("Cast<to = 8>(x)", "string tensors are not supported"),
        ("Conv(x, x)", "rank"),
    ],
)
def test_a_faulty_node_is_named_with_its_fault(tmp_path, node, cause):
    graph = f"(float[2, 3] x, int64[3] ids) => (float[N] y) <int64[1] five = {{5}}> {{ [culprit] y = {node} }}"
    message = refusal(tmp_path, parse(graph))
    assert "node 'culprit'" in message and cause in message


def test_a_function_that_calls_itself(tmp_path):
    graph = """(float[2] x) => (float[2] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local" : 1]> Again (a) => (b) { b = local.Again(a) }"""
    assert "nest deeper than the limit" in refusal(tmp_path, parse(graph))


@pytest.mark.parametrize("opset", [6, 99])
def test_opsets_out_of_range(tmp_path, opset):
    graph = "(float[2, 2] x, float[2] row) => (float[2, 2] y) { y = Add<broadcast = 1, axis = 0>(x, row) }"
    assert f"opset {opset}" in refusal(tmp_path, parse(graph, opset))


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\r\n<!DOCTYPE html>", "an HTML page"),
        (b"PK\x03\x04weights", "export the model to ONNX"),
        (b"just some text", "is not an ONNX model"),
        (parse(RELU).SerializeToString()[:30], "cut short"),
    ],
)
def test_files_that_are_not_models(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    assert cause in refusal(tmp_path)


def test_external_weights_that_are_cut_short_missing_or_elsewhere(tmp_path):
    graph = "(float[512] x, float[512] w) => (float[512] y) { y = Add(x, w) }"
    write(tmp_path, graph, weights="w", save_as_external_data=True, location="weights.bin")
    (tmp_path / "weights.bin").write_bytes(bytes(100))
    assert "'weights.bin' is cut short" in refusal(tmp_path)
    (tmp_path / "weights.bin").unlink()
    assert "weights.bin is missing" in refusal(tmp_path)
    model = onnx.load(tmp_path / "model.onnx", load_external_data=False)
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == "location").value = "../w.bin"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal(tmp_path)
