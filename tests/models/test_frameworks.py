"""What other frameworks' converters write, against ONNX Runtime. Their pins conflict, so each gets a folder."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from model_cache import CACHE
from onnx_folders import check, oracle

PACKAGES = {
    "tf2onnx": "tf2onnx==1.17.0 tensorflow-cpu==2.22.1",
    "paddle2onnx": "paddle2onnx==2.1.0 paddlepaddle==3.3.1 onnx-graphsurgeon onnxruntime",
    # Without dependencies, since they would bring a second PyTorch.
    "optimum": "--no-deps optimum==2.1.0 optimum-onnx==0.1.0 transformers==4.57.* tokenizers==0.22.* "
    "huggingface-hub<1 diffusers==0.35.*",
}


@pytest.mark.parametrize("converter", PACKAGES)
def test_converted_models(tmp_path, converter):
    site = CACHE / "converters" / converter
    if not site.exists():
        install = "install", "--quiet", "--no-compile", "--target", site, *PACKAGES[converter].split()
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    script = Path(__file__).parent / f"frameworks/with_{converter}.py"
    # paddle2onnx installs what it lacks from an index of its own choice, unless pip is told to use none.
    environment = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1", "PIP_NO_INDEX": "1"}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True)
    folders = sorted(file.parent for file in tmp_path.glob("*/model.onnx"))
    assert len(folders) >= 7
    for folder in folders:
        run = oracle(folder)
        for feed in sorted(folder.glob("feed_*.npz")):
            run(np.load(feed))
    check(*folders, "--norm=1e-4", "--verbose")
