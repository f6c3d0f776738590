import subprocess
from pathlib import Path

import numpy as np
import pytest

import onnx
from onnx_folders import INGOTEXEC, ROOT, check, named_files, oracle, scaled, write
from resnet import resnet50

NATIVE = ROOT / "build/bin/ingotexec"
LAYERS = """(float[N, 8, 9, 9] x, float[16, 8, 3, 3] w, float[9, 20] v) => (float[N, 16, 9, 20] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w)
    b = Relu(a)
    c = MatMul(b, v)
    y = Softmax(c)
}"""


def test_resnet50_gives_onnx_runtimes_logits(tmp_path: Path) -> None:
    onnx.save(resnet50(), tmp_path / "model.onnx")
    patches = np.random.default_rng(0).standard_normal((1, 3, 14, 14), np.float32)
    oracle(tmp_path)({"image": patches.repeat(16, 2).repeat(16, 3)})
    check(tmp_path, "--device=cpu", "--norm=1e-4", "--verbose", "--timeout=1800")


@pytest.mark.parametrize(("writer", "reader"), [(NATIVE, INGOTEXEC), (INGOTEXEC, NATIVE)], ids=["there", "back"])
@pytest.mark.parametrize("precision", ["--noTF32", "--fp16"])
def test_an_engine_travels(tmp_path: Path, writer: Path, reader: Path, precision: str) -> None:
    write(tmp_path, LAYERS, {"N": 2, "w": scaled(0.1), "v": scaled(0.3)}, weights="w v")
    data, engine = tmp_path / "test_data_set_0", tmp_path / "model.engine"
    build = f"--onnx={tmp_path}/model.onnx", "--shapes=x:2x8x9x9", precision, "--skipInference"
    subprocess.run([writer, "--device=cpu", *build, f"--saveEngine={engine}"], check=True, capture_output=True)
    files = f"--loadInputs={named_files(data, 'input')}", f"--loadRefOutputs={named_files(data, 'output')}"
    limits = "--atol=2e-3" if precision == "--fp16" else "--atol=1e-5", "--iterations=1", "--duration=0", "--warmUp=0"
    run = subprocess.run([reader, "--device=cpu", f"--loadEngine={engine}", *files, *limits], capture_output=True)
    assert run.returncode == 0, run.stderr
