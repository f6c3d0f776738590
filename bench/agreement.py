"""How often INT8 ResNet-50 gives FP32's top class on crops of photographs, in Ingot and in ONNX Runtime.

    python agreement.py PHOTOS WORK                     # Ingot beside ONNX Runtime; fails if it is over a point behind
    python agreement.py PHOTOS WORK --devices MODEL...  # the GPU beside the CPU, on quantised models or engines

Every fourth photograph is kept for calibration, and the others for the test. WORK keeps the model, the crops and the
results of slow steps: empty it to start again. The second form needs only NumPy and Pillow.
Flags after -- go to each build.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from harness import ROOT, run

Logits = NDArray[np.float32]
SIDE, BATCH, CALIBRATION_CROPS, TEST_CROPS = 224, 20, 200, 1200
METHODS = ("minmax", "entropy", "percentile:99.99", "percentile:99.999")
TIMEOUT_S = 1800


def save_crops(photos: Sequence[Path], count: int, folder: Path) -> list[Path]:
    """Seeded squares of half the short side or more, as batches of uint8."""
    files = [folder / f"{index:03}.npy" for index in range(count // BATCH)]
    if all(file.exists() for file in files):
        return files
    folder.mkdir(parents=True, exist_ok=True)
    images, random = [Image.open(photo).convert("RGB") for photo in photos], np.random.default_rng(0)

    def crop(image: Image.Image) -> NDArray[np.uint8]:
        side = random.uniform(0.5, 1) * min(image.size)
        left, top = (random.uniform(0, extent - side) for extent in image.size)
        square = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        return np.asarray(square).transpose(2, 0, 1)

    for index, file in enumerate(files):
        batch = [crop(images[(index * BATCH + row) % len(images)]) for row in range(BATCH)]
        np.save(file, np.ascontiguousarray(batch))
    return files


def ingot_logits(ingotexec: Path, model: Path, device: str, crops: Sequence[Path], flags: Sequence[str]) -> Logits:
    """Of an ONNX model, or of an engine from any device."""
    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), [str(ingotexec), f"--device={device}"]
        if model.suffix == ".onnx":
            shapes = f"--shapes=image:{BATCH}x3x{SIDE}x{SIDE}"
            run(
                [*command, f"--onnx={model}", shapes, "--saveEngine=engine", "--skipInference", *flags],
                TIMEOUT_S,
                folder,
            )
            model = folder / "engine"
        logits = []
        for file in crops:
            once = ["--iterations=1", "--duration=0", "--warmUp=0", "--dumpRawBindingsToFile"]
            run([*command, f"--loadEngine={model}", f"--loadInputs=image:{file}", *once], TIMEOUT_S, folder)
            logits.append(np.fromfile(next(folder.glob("logits.output.*")), np.float32).reshape(BATCH, -1))
    return np.concatenate(logits)


def compare(label: str, logits: Logits, reference: Logits) -> float:
    """Prints a row, and returns the percentage of crops with the same top class."""
    agreement = 100 * float(np.mean(logits.argmax(1) == reference.argmax(1)))
    error = np.linalg.norm(logits - reference) / np.linalg.norm(reference)
    print(f"{label:<44} top class agrees {agreement:6.2f}%   relative error {error:.4f}", flush=True)
    return agreement


def beside_onnx_runtime(args: argparse.Namespace, calibration: list[Path], test: list[Path]) -> bool:
    import agreement_peer as peer

    model = peer.export_resnet(args.work / "resnet50.onnx")
    reference = peer.logits(model, test)
    best = max(
        compare(f"ONNX Runtime, {method}", peer.logits(peer.quantise(model, calibration, method), test), reference)
        for method in METHODS
    )
    agreements = {}
    for method in args.methods:
        cache = args.work / f"{method.replace(':', '-')}.cache"
        flags = ["--int8", f"--calibData={calibration[0].parent}", f"--calib={cache}", *args.flags]
        flags += [] if method == "default" else [f"--calibMethod={method}"]
        logits = ingot_logits(args.ingotexec, model, args.device, test, flags)
        agreements[method] = compare(f"Ingot on {args.device}, {method}", logits, reference)
    return all(agreement >= best - 1 for method, agreement in agreements.items() if method == "default")


def main() -> int:
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--ingotexec", type=lambda text: Path(text).resolve(), default=ROOT / "build/bin/ingotexec")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--methods", nargs="*", default=["default"], help=f"default, or any of {', '.join(METHODS)}")
    parser.add_argument("--devices", nargs="+", type=lambda text: Path(text).resolve(), metavar="MODEL")
    parser.add_argument("--crops", type=int, default=TEST_CROPS)
    args = parser.parse_args(sys.argv[1:split], argparse.Namespace(flags=sys.argv[split + 1 :]))

    photos = sorted(file for file in args.photos.iterdir() if file.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if len(photos) < 2:
        parser.error(f"{args.photos} needs at least two JPEG or PNG photographs")
    kept_apart = photos[::4]
    test = save_crops([each for each in photos if each not in kept_apart], args.crops, args.work / "test")
    print(f"{len(test) * BATCH} crops of {len(photos) - len(kept_apart)} photographs", flush=True)
    if not args.devices:
        calibration = save_crops(kept_apart, CALIBRATION_CROPS, args.work / "calibration")
        return 0 if beside_onnx_runtime(args, calibration, test) else 1
    for model in args.devices:
        on_gpu, on_cpu = (ingot_logits(args.ingotexec, model, each, test, args.flags) for each in ("cuda", "cpu"))
        compare(f"{model.name}: GPU beside CPU", on_gpu, on_cpu)
    return 0


if __name__ == "__main__":
    sys.exit(main())
