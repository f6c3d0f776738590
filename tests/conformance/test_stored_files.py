"""Files that each released format's first build wrote. They must open whole for ever, so they are never rewritten."""

import shutil

import numpy as np
import pytest

from onnx_folders import ROOT, ingotexec, named_files, oracle

VERSION_1 = ROOT / "tests/fixtures/version1"
QUICK = "--iterations=1", "--duration=0", "--warmUp=0", "--device=cpu"


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """The flags that check an engine against ONNX Runtime's results for the fixtures' model."""
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    shutil.copy(VERSION_1 / "model.onnx", tmp_path)
    image = np.random.default_rng(0).standard_normal((2, 4, 6, 6), np.float32)
    oracle(tmp_path)({"image": image, "ids": np.array([3, 0, 3]), "trips": np.array(3)})
    data_set = tmp_path / "test_data_set_0"
    return (
        f"--loadInputs={named_files(data_set, 'input')}",
        f"--loadRefOutputs={named_files(data_set, 'output')}",
        *QUICK,
    )


@pytest.mark.parametrize(
    ("engine", "flags"),
    [
        ("cpu.engine", []),
        ("cpu.engine", ["--ignorePlans"]),
        ("stripped.engine", ["--refit", f"--onnx={VERSION_1}/model.onnx"]),
    ],
)
def test_an_engine_gives_its_models_results(answers, engine, flags):
    ingotexec(f"--loadEngine={VERSION_1 / engine}", *flags, *answers, "--atol=1e-4", "--rtol=1e-4")


def test_an_engine_from_a_gpu_runs_on_the_cpu_and_so_does_its_cached_plan(answers, tmp_path):
    flags = f"--loadEngine={VERSION_1}/h100.engine", *answers, "--atol=0.02", "--rtol=0.02"
    assert "Specialising it for this device" in ingotexec(*flags)
    (cached,) = (tmp_path / "cache/plans").iterdir()
    assert "Using the plan that was cached" in ingotexec(*flags)
    shutil.copyfile(VERSION_1 / "plan.cache", cached)  # It sorts on the host, so is read and then replaced.
    log = ingotexec(*flags, "--verbose")
    assert "cannot run on the host" in log and "Specialising it for this device" in log
    cached.chmod(0o666)  # Another user could have written it.
    assert "Specialising it for this device" in ingotexec(*flags)


@pytest.mark.parametrize(
    "flags",
    [
        [f"--loadEngine={VERSION_1}/int8.engine"],
        [f"--loadEngine={VERSION_1}/int8.engine", "--ignorePlans"],
        [f"--onnx={VERSION_1}/model.onnx", "--int8", f"--calib={VERSION_1}/calibration.cache"],
    ],
)
def test_a_quantised_engine_and_a_calibration_cache_keep_their_scales(answers, flags):
    assert "conv u8[" in ingotexec(*flags, *answers, "--atol=0.25", "--rtol=0.05", "--dumpLayerInfo")


@pytest.mark.parametrize("newline", ["\n", "\r\n\r\n"])
def test_a_timing_cache_keeps_its_entries(answers, tmp_path, newline):
    lines = (VERSION_1 / "timing.cache").read_text().splitlines()
    (tmp_path / "timings").write_bytes(newline.join(lines).encode())
    flags = f"--onnx={VERSION_1}/model.onnx", f"--timingCacheFile={tmp_path}/timings"
    ingotexec(*flags, *answers, "--atol=1e-4", "--rtol=1e-4")
    assert len(lines) > 1
    assert set(lines) <= set((tmp_path / "timings").read_text().splitlines())
