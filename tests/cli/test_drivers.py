"""Which device is the default beside a driver that cannot be used. The drivers are mocks."""

import re
import subprocess

import pytest

from cli_support import dense, fails, passes

NO_DEVICE = 100


@pytest.fixture
def install_driver(tmp_path, monkeypatch):
    def install(status):
        source = f"""extern "C" int cuInit(unsigned) {{ return {status}; }}
            extern "C" int cuDriverGetVersion(int* version) {{ *version = 11080; return 0; }}"""
        command = ["x86_64-conda-linux-gnu-g++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "libcuda.so.1"]
        subprocess.run(command, input=source, text=True, check=True)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
        monkeypatch.delenv("INGOT_DEVICE", raising=False)

    return install


def test_a_gpu_with_an_old_driver_is_an_error_and_not_the_cpu(install_driver):
    install_driver(0)
    (error,) = fails(dense()).lines("E")
    assert "CUDA 11.8" in error
    assert "release 525" in error
    assert "--device=cpu" in error
    passes(dense(), "--device=cpu")


def test_a_driver_with_no_gpu_leaves_the_cpu(install_driver):
    install_driver(NO_DEVICE)
    passes(dense())


def test_a_version_that_is_none_is_refused(install_driver, monkeypatch):
    install_driver(0)
    monkeypatch.setenv("INGOT_CUDA_VERSION", "twelve")
    (error,) = fails(dense()).lines("E")
    assert "INGOT_CUDA_VERSION is 'twelve'" in error


def test_the_self_test_checks_the_kernels_of_the_cpu_too():
    counts = re.findall(r"\w+: (\d+) of (\d+) right", "\n".join(passes("--selfTest", "--device=cpu").lines("I")))
    assert len(counts) > 3
    assert all(right == tried != "0" for right, tried in counts)
