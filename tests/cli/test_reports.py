"""The lines and files that scripts read."""

import json
import re
import statistics
from pathlib import Path

import pytest

from cli_support import dense, fails, identity, model, npy, passes


def test_the_summary_has_trtexecs_labels_in_order():
    lines = passes(dense()).lines("I")
    start = lines.index("=== Performance summary ===") + 1
    assert [line.split(":")[0] for line in lines[start : start + 8]] == [
        "Throughput",
        "Latency",
        "Enqueue Time",
        "H2D Latency",
        "GPU Compute Time",
        "D2H Latency",
        "Total Host Walltime",
        "Total GPU Compute Time",
    ]


def test_every_line_has_a_prefix():
    lines = passes(dense(), "--verbose", "--dumpLayerInfo", "--dumpProfile", "--dumpOutput").log.splitlines()
    assert lines[0].startswith("&&&& RUNNING Ingot.ingotexec [Ingot v")
    assert [line for line in lines[1:-1] if not re.match(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[WIV]\] ", line)] == []


def test_the_summary_agrees_with_the_exported_times():
    log = passes(dense(), "--iterations=20", "--avgRuns=5", "--percentile=90", "--exportTimes=times.json").log
    times = sorted(run["computeMs"] for run in json.loads(Path("times.json").read_text()))
    assert len(times) == 20
    assert log.count("Average on 5 runs") == 4
    line = re.search(r"GPU Compute Time: (min = .*)", log)[1]
    assert {name: float(value) for name, value in re.findall(r"(\S+) = (\S+) ms", line)} == pytest.approx(
        {
            "min": times[0],
            "max": times[-1],
            "mean": statistics.mean(times),
            "median": statistics.median(times),
            "percentile(90%)": times[17],
        },
        rel=1e-5,
    )


def test_each_stream_does_its_iterations():
    assert "Timing trace has 12 queries" in passes(dense(), "--infStreams=3", "--iterations=4", "--cpuThreads=1").log


def test_the_profile_names_the_models_nodes():
    log = passes(dense(), "--iterations=3", "--dumpProfile", "--exportProfile=profile.json").log
    table = log.split("=== Profile (3 iterations ) ===")[1]
    for words in ("TFLOP/s", "GB/s", "MatMul_of_product", "Relu_of_y", "Total"):
        assert words in table
    count, *steps = json.loads(Path("profile.json").read_text())
    assert count == {"count": 3}
    assert sum(step["percentage"] for step in steps) == pytest.approx(100)


def test_layer_info_needs_no_run():
    assert "MatMul_of_product" in passes(dense(), "--dumpLayerInfo", "--skipInference").log


def test_dump_output():
    assert "0 7 9" in passes(dense(), f"--loadInputs=x:{npy('x.npy', [[1, 1]])}", "--dumpOutput").lines("I")


def test_exported_layers_have_the_inspectors_fields():
    passes(dense(), "--shapes=x:5x2", "--device=cpu", "--exportLayerInfo=layers.json", "--profilingVerbosity=detailed")
    info = json.loads(Path("layers.json").read_text())
    assert info["Bindings"] == ["x", "y"]
    assert info["Layers"][-1]["Outputs"][0]["Dimensions"] == [5, 3]
    assert info["Layers"][0]["Precision"] == "f32"
    assert "[ONNX Layer: Relu_of_y]" in info["Layers"][-1]["Metadata"]
    passes(
        dense(),
        "--shapes=x:5x2",
        "--device=cpu",
        "--exportLayerInfo=names.json",
        "--profilingVerbosity=layer_names_only",
    )
    assert json.loads(Path("names.json").read_text())["Layers"] == [layer["Name"] for layer in info["Layers"]]


def test_a_models_names_stay_text_in_the_report():
    name = '</script><!--<b>"DATA_GOES_HERE'
    passes(model("(float[2] x) => (float[2] y) { y = Neg(x) }", rename={"y": name}), "--exportReport=report.html")
    data = json.loads(re.search(r'type="application/json">([^<]*)</script>', Path("report.html").read_text())[1])
    assert data["layers"][0]["Outputs"][0]["Name"] == name
    assert [step["name"] for step in data["times"]] == [layer["Name"] for layer in data["layers"]]


@pytest.mark.parametrize(("algorithm", "loss"), [("l0", 0.5), ("l1", 1.5), ("l2", 4.5), ("lInf", 3), ("cos", 0.2)])
def test_every_pair_is_held_to_the_threshold(algorithm, loss):
    npy("x.npy", [3, 4])
    pairs = ["--loadInputs=x:x.npy", "--loadRefOutputs=y:x.npy", "--refPair=1", "--loadInputs=x:x.npy"]
    flags = [
        identity("float"),
        *pairs,
        f"--loadRefOutputs=y:{npy('y.npy', [0, 4])}",
        f"--accuracyAlgorithm={algorithm}",
    ]
    passes(*flags, f"--accuracyThreshold={loss * 1.01}")
    assert f"{algorithm} loss {loss}" in fails(*flags, f"--accuracyThreshold={loss * 0.99}").log
