from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("mlperf_support")

from mlperf_support import SHORT_CONF, build, save_model  # noqa: E402


@dataclass
class Dataset:
    folder: Path
    samples: np.ndarray
    scores: np.ndarray
    flags: list[str]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("INGOT_DEVICE", "cpu")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Threads that wait for each other are erratic on a busy machine.


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """50 samples and a linear classifier, whose sums are exact. It gets the first 40 right."""
    folder = tmp_path_factory.mktemp("dataset")
    random = np.random.default_rng(0)
    samples = random.integers(-128, 128, (50, 1024), np.int8)
    weights = random.integers(-8, 8, (1024, 512)).astype(np.float32)
    scores = samples @ weights
    labels = scores.argmax(1) + (np.arange(50) >= 40)
    (folder / "int8_linear").mkdir()
    for index, sample in enumerate(samples):
        np.save(folder / f"int8_linear/image {index}.JPEG.npy", sample)
    (folder / "val_map.txt").write_text("".join(f"image {i}.JPEG\t{label}\n" for i, label in enumerate(labels)))
    (folder / "user.conf").write_text(SHORT_CONF)
    graph = "(int8[N, 1024] x) => (float[N, 512] y) { wide = Cast<to = 1>(x) y = MatMul(wide, w) }"
    model = save_model(folder / "model.onnx", graph, w=weights)
    build(model, folder / "engine", "--minShapes=x:1x1024", "--optShapes=x:32x1024", "--maxShapes=x:32x1024")
    files = {
        "gpu_engines": "engine",
        "map_path": "val_map.txt",
        "tensor_path": "int8_linear",
        "user_conf_path": "user.conf",
    }
    flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
    return Dataset(folder, samples, scores, [*flags, "--warmup_duration=0.05"])
