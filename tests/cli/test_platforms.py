"""What differs on a Jetson or on Windows. `./dev port` runs these too. The driver is a mock, and NVRTC is real."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cli_support import INGOTEXEC, dense, fails, ingotexec, npy, outputs, passes

IS_WINDOWS = os.environ.get("INGOT_PORT") == "windows"
SEARCH_PATH, SEPARATOR = ("WINEPATH", ";") if IS_WINDOWS else ("LD_LIBRARY_PATH", ":")
NVRTC_12, NVRTC_13 = (f"nvrtc64_{n}0_0.dll" if IS_WINDOWS else f"libnvrtc.so.{n}" for n in (12, 13))


def search_first(monkeypatch: pytest.MonkeyPatch, folder: Path) -> None:
    monkeypatch.setenv(SEARCH_PATH, SEPARATOR.join(filter(None, [str(folder), os.environ.get(SEARCH_PATH)])))


@pytest.fixture
def mock_driver(monkeypatch: pytest.MonkeyPatch) -> None:
    search_first(monkeypatch, INGOTEXEC.parents[1] / "tests/mock_driver")
    monkeypatch.setenv("INGOT_MOCK_GPU", "orin")
    monkeypatch.delenv("INGOT_CHECK_KERNELS", raising=False)  # It computes nothing.


def test_paths_may_be_in_any_script() -> None:
    (folder := Path("модели 模型")).mkdir()
    dense()
    Path("model.onnx").rename(folder / "é.onnx")
    passes(f"--onnx={folder}/é.onnx", f"--saveEngine={folder}/エンジン", "--device=cpu")
    inputs = f"--loadInputs=x:{npy(folder / 'ввод.npy', [[1, 0]])}"
    assert outputs(f"--loadEngine={folder}/エンジン", inputs, "--device=cpu") == {"y": [[1, 2, 3]]}
    assert "模型" in fails(f"--loadEngine={folder}/none").lines("E")[0]


@pytest.mark.skipif(not IS_WINDOWS, reason="Only Windows has drives")
@pytest.mark.parametrize("name", ["x", "*"])
def test_a_tensors_file_may_have_a_drive(name: str) -> None:
    file = "Z:" + str(Path(npy("x.npy", [[1, 0]])).absolute()).replace("/", "\\")
    assert outputs(dense(), f"--loadInputs={name}:{file}") == {"y": [[1, 2, 3]]}


def test_an_engine_may_be_saved_again_and_ctrl_c_ends_its_endless_run() -> None:
    passes(dense(), "--saveEngine=a.engine", "--device=cpu")
    command = [INGOTEXEC, "--loadEngine=a.engine", "--duration=-1", "--device=cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Starting inference" in line for line in process.stdout)
            passes(dense(), "--saveEngine=a.engine", "--device=cpu")
            process.send_signal(signal.SIGINT)
            assert "&&&& PASSED" in process.communicate(timeout=60)[0]
        finally:
            process.kill()


def test_a_dla_needs_leave_to_fall_back() -> None:
    assert "--allowGPUFallback" in fails(dense(), "--useDLACore=0").lines("E")[0]
    assert "falls back" in passes(dense(), "--useDLACore=0", "--allowGPUFallback").lines("W")[0]


@pytest.mark.usefixtures("mock_driver")
@pytest.mark.parametrize("gpu", ["orin", "rtx3060"])
def test_only_a_gpu_with_its_own_memory_has_inputs_and_outputs_copied(
    monkeypatch: pytest.MonkeyPatch, gpu: str
) -> None:
    monkeypatch.setenv("INGOT_MOCK_GPU", gpu)
    log = passes(dense(), "--device=cuda", "--builderOptimizationLevel=0").log
    assert ("so 2 of 2 inputs and outputs are not copied" in log) == (gpu == "orin")


@pytest.mark.usefixtures("mock_driver")
def test_the_doctor_knows_a_mismatched_and_a_renamed_nvrtc(monkeypatch: pytest.MonkeyPatch) -> None:
    report = ingotexec("--doctor").log
    assert "cuda:0: Orin, sm_87" in report
    real = re.search(r"NVRTC 13\.\d+ \((?:Z:)?(.*)\)", report)[1].replace("\\", "/")

    monkeypatch.setenv("INGOT_CUDA_VERSION", "12.2")
    search_first(monkeypatch, Path.cwd())
    Path(NVRTC_12).write_text("It hides any real one.")
    assert f"{NVRTC_13} is too new for the driver" in ingotexec("--doctor").log

    shutil.copy(real, NVRTC_12)
    assert f"under another release's name. Name it {NVRTC_13} again" in ingotexec("--doctor").log
