"""Building, saving and loading."""

import signal
import subprocess
from pathlib import Path

from cli_support import INGOTEXEC, dense, fails, model, npy, outputs, passes

RANGE = ("--minShapes=x:1x2", "--optShapes=x:2x2", "--maxShapes=x:4x2")


def test_a_saved_engine_serves_its_range_without_the_model():
    built = passes(dense(), *RANGE, "--saveEngine=a.engine", "--skipInference")
    assert "Engine built in" in built.log
    assert "Performance summary" not in built.log
    Path("model.onnx").unlink()

    npy("x.npy", [[1, 0], [0, 1], [1, 1]])
    assert outputs("--loadEngine=a.engine", "--loadInputs=x:x.npy") == {"y": [[1, 2, 3], [0, 5, 6], [0, 7, 9]]}
    assert len(outputs("--loadEngine=a.engine")["y"]) == 2
    assert "5x2, outside the profile's range of 1x2 to 4x2" in fails("--loadEngine=a.engine", "--shapes=x:5x2").log


def test_shapes_alone_fixes_the_engine():
    passes(dense(), "--shapes=x:3x2", "--saveEngine=a.engine")
    assert "the model takes 3x2" in fails("--loadEngine=a.engine", "--shapes=x:2x2").log


def test_a_dimension_with_no_shape_runs_at_one_and_stays_free():
    assert "Automatically overriding shape to: 1x2" in passes(dense(), "--saveEngine=a.engine").log
    assert len(outputs("--loadEngine=a.engine", "--shapes=x:37x2")["y"]) == 37


def test_a_partial_range_is_filled_in():
    assert "using min 1x2, opt 4x2, max 4x2" in passes(dense(), "--minShapes=x:1x2", "--maxShapes=x:4x2").log


def test_several_profiles():
    passes(dense(), "--profile=0", *RANGE, "--profile=1", "--optShapes=x:9x2", "--saveEngine=a.engine")
    assert len(outputs("--loadEngine=a.engine", "--useProfile=1")["y"]) == 9


def test_fp16_keeps_the_models_inputs_and_outputs():
    npy("x.npy", [[0.5, 0.25]])
    assert outputs(dense(), "--fp16", "--loadInputs=x:x.npy") == {"y": [[0, 2.25, 3]]}


def test_an_engine_may_follow_the_metadata_that_ultralytics_writes():
    passes(dense(), *RANGE, "--saveEngine=a.engine", "--skipInference")
    metadata = b'{"task": "detect"}'
    Path("b.engine").write_bytes(len(metadata).to_bytes(4, "little") + metadata + Path("a.engine").read_bytes())
    assert outputs("--loadEngine=b.engine") == outputs("--loadEngine=a.engine")


def test_a_damaged_engine_is_refused():
    passes(dense(), "--saveEngine=a.engine", "--skipInference")
    Path("short.engine").write_bytes(Path("a.engine").read_bytes()[:-100])
    assert "cut short" in fails("--loadEngine=short.engine").lines("E")[0]
    assert "ONNX" in fails("--loadEngine=model.onnx").lines("E")[0]


def interrupt_after(words, *flags):
    with subprocess.Popen([INGOTEXEC, *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert any(words in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        log = process.stdout.read()
    return process.returncode, log


def test_ctrl_c_during_a_build_leaves_no_file():
    nodes = "\n".join(f"v{i + 1} = MatMul(v{i}, v0)" for i in range(3000))
    flag = model(f"(float[4, 4] v0) => (float[4, 4] v3000) {{ {nodes} }}")
    status, log = interrupt_after("Building", flag, "--saveEngine=a.engine")
    assert status == 1
    assert "&&&& FAILED" in log
    assert list(Path().glob("*a.engine*")) == []


def test_ctrl_c_ends_an_endless_run_with_its_summary():
    status, log = interrupt_after("Starting inference", dense(), "--duration=-1")
    assert status == 0
    assert "Performance summary" in log


def test_the_example_program():
    dense()
    command = [INGOTEXEC.with_name("run_model"), "model.onnx", "a.engine", npy("x.npy", [[1, 1]])]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "y: 0 7 9\n"
