"""seeds.py FOLDER: writes the first inputs of each fuzz target into a folder of its name."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import onnx

ROOT = Path(__file__).resolve().parents[2]
LARGEST = 12_000
FLAGS = [
    "--onnx=m.onnx --shapes=x:2x3,in:0:5,'a,b':scalar --loadInputs=x:a.npy,in*:b.bin --refPair=1 --loadRefOutputs=y:c",
    "--onnx=m.onnx --profile=0 --minShapes=x:1x3 --optShapes=*:4x3 --maxShapes='x':8x3 --percentile=50,99.9",
    "--loadEngine=e --memPoolSize=workspace:1.5G,dlaSRAM:1 --tacticSources=-CUDNN,+CUBLAS --device=cuda:1",
    "--onnx=m --inputIOFormats=fp16:chw+hwc8,int32:chw --layerPrecisions=*Norm*:fp32,'a,b':fp16 --verify=fix",
]


def main():
    folders = {name: Path(sys.argv[1]) / name for name in ("caches", "engine", "flags", "npy", "onnx")}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    for index, flags in enumerate(FLAGS):
        (folders["flags"] / str(index)).write_text(flags.replace(" ", "\n"))
    for dtype in ("<f4", ">f8", "<f2", "<i8", ">u2", "|b1"):
        for order in "CF":
            np.save(folders["npy"] / f"{dtype[1:]}{order}", np.ones((2, 3, 1), dtype, order))

    models = sorted((Path(onnx.__file__).parent / "backend/test/data/node").glob("*/model.onnx"))
    for model in models:
        shutil.copy(model, folders["onnx"] / model.parent.name)
    for model in models[::5]:
        engine = folders["engine"] / model.parent.name
        flags = [f"--onnx={model}", f"--saveEngine={engine}", f"--timingCacheFile={folders['caches'] / 'timings'}"]
        subprocess.run([ROOT / "build/bin/ingotexec", *flags, "--skipInference", "--device=cpu"], capture_output=True)
        if engine.exists() and engine.stat().st_size > LARGEST:
            engine.unlink()
    shutil.copy(ROOT / "tests/fixtures/version1/calibration.cache", folders["caches"])
    shutil.copy(ROOT / "tests/fixtures/version1/int8.engine", folders["engine"])
    for engine in sorted(folders["engine"].iterdir())[::8]:
        shutil.copy(engine, folders["caches"])


if __name__ == "__main__":
    main()
