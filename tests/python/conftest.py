import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from isolation import Isolation

# `./dev test` runs these where it has installed the wheel: once with Ray, and once with PyTorch.
NEEDS = {
    "test_*.py": "ingot",
    "test_serv*.py": "tritonclient",
    "test_cluster.py": "ray",
    "test_isolation.py": "ray",
    "test_torch*.py": "torch",
}
collect_ignore_glob = [files for files, module in NEEDS.items() if find_spec(module) is None]

FETCH_MODEL = """from huggingface_hub import hf_hub_download
for file in ("onnx/model.onnx", "tokenizer.json"):
    hf_hub_download("Xenova/all-MiniLM-L6-v2", file)"""

if find_spec("ray") is not None:
    subprocess.run([sys.executable, "-c", FETCH_MODEL])  # If this fails, so do only the tests that need the model.
    os.environ["HF_HUB_OFFLINE"] = "1"
    ISOLATION = Isolation()

    @pytest.fixture(scope="module", autouse=True)
    def isolation():
        """Fails each file of tests during which anything aimed beyond loopback, even if it hid the error."""
        yield ISOLATION
        assert ISOLATION.attempts() == []


@pytest.fixture
def bench(monkeypatch):
    """For the tensorrt module. A test fails if it leaves an error in the logger."""
    from trt_bench import Bench

    monkeypatch.setenv("INGOT_DEVICE", "cpu")
    made = Bench()
    yield made
    assert made.error() == ""
