#!/usr/bin/env python3
"""Prepares samples and an engine for ingot-mlperf, in the layout of NVIDIA's MLPerf harness.

Writes FOLDER/int8_linear, FOLDER/calibration and FOLDER/val_map.txt from images or from noise, and FOLDER/model.onnx
and FOLDER/model.engine from an image classifier. Flags after -- go to ingotexec, in place of --best and --calibData.
"""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

# Pillow and onnx are imported where they are used, so that synthetic samples need only NumPy.
if TYPE_CHECKING:
    import onnx

Sample = NDArray[np.int8]

SIDE, RESIZED_SIDE = 224, 256
MEAN = np.array([123.68, 116.78, 103.94], np.float32).reshape(3, 1, 1)
CALIBRATION_COUNT = 500
IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".webp"}
# What each kind of model divides its pixels by. Its mean is MEAN to within half a level, so no offset is needed.
DEVIATIONS = {"torchvision": np.array([0.229, 0.224, 0.225]) * 255, "mlperf": np.ones(3)}
INPUT = "image_int8"
BIN = Path(sys.argv[0]).resolve().parent


class UserError(Exception):
    pass


def read_map(file: Path) -> dict[str, int | None]:
    """Each name and its label, from lines that are written as ingot-mlperf allows."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8") from None
    labels: dict[str, int | None] = {}
    for line in lines:
        if text := re.sub(r"^\s*#.*| # .*|\t#.*", "", line).strip(' \t,;"'):
            labelled = re.fullmatch(r'(.+?)[ \t,;"]+(-?\d+)(\.0*)?', text)
            labels[labelled[1] if labelled else text] = int(labelled[2]) if labelled else None
    return labels


def list_images(folder: Path, map_file: Path | None) -> dict[str, int | None]:
    if map_file:
        labels = read_map(map_file)
    else:
        files = (file for file in sorted(folder.rglob("*")) if file.suffix.lower() in IMAGE_SUFFIXES)
        labels = {str(file.relative_to(folder)): None for file in files}
    if not labels:
        raise UserError(f"{map_file or folder} has no images")
    for name in labels:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise UserError(f'{map_file} lists "{name}", which is not a file inside {folder}')
    return labels


def area_shares(side: int, resized: int) -> NDArray[np.float32]:
    """For each of the middle SIDE pixels of a resized line, the share of it that each original pixel covers."""
    edges = (np.arange(SIDE + 1) + (resized - SIDE) // 2) * side / resized
    covered = np.clip(edges[:, np.newaxis] - np.arange(side), 0, 1)
    return (np.diff(covered, axis=0) * resized / side).astype(np.float32)


def read_image(file: Path) -> Sample:
    """The middle of the resized image, less the mean, as 3x224x224."""
    from PIL import Image

    try:
        with Image.open(file) as opened:
            image = opened.convert("RGB")
    except OSError as error:
        raise UserError(f"cannot decode {file}: {error}") from None
    across, down = (area_shares(side, side * RESIZED_SIDE // min(image.size)) for side in image.size)
    pixels = np.rint(down @ np.asarray(image, np.float32).transpose(2, 0, 1) @ across.T)
    return np.ascontiguousarray(np.clip(pixels - MEAN, -128, 127), np.int8)


def noise(name: str) -> Sample:
    return np.random.default_rng(list(name.encode())).integers(-128, 128, (3, SIDE, SIDE), np.int8)


def sample_file(folder: Path, name: str) -> Path:
    return folder / "int8_linear" / f"{name}.npy"


def write_samples(
    folder: Path, labels: dict[str, int | None], calibration: Sequence[str], read: Callable[[str], Sample]
) -> None:
    def write(name: str) -> None:
        file = sample_file(folder, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, read(name))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, labels))
    lines = (name if label is None else f"{name}\t{label}" for name, label in labels.items())
    (folder / "val_map.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")

    (folder / "calibration").mkdir(exist_ok=True)
    for stale in (folder / "calibration").glob("sample_*.npy"):
        stale.unlink()
    for index, name in enumerate(calibration):
        np.save(folder / "calibration" / f"sample_{index:05}.npy", read(name)[np.newaxis])
    print(f"Wrote {len(labels)} samples and {len(calibration)} for calibration in {folder}", flush=True)


def choose_samples(options: argparse.Namespace) -> tuple[dict[str, int | None], list[str]]:
    """Each sample's label, and the samples to calibrate on."""
    images = options.images
    if images:
        labels = list_images(images, options.map)
    else:
        labels = dict.fromkeys(f"noise_{index:05}" for index in range(options.synthetic or 0))
    calibration = list(labels)[:: max(len(labels) // CALIBRATION_COUNT, 1)][:CALIBRATION_COUNT]
    if options.calibration_map:
        calibration = list(list_images(images, options.calibration_map))
    return labels, calibration


def extents(value: onnx.ValueInfoProto) -> list[int]:
    """With 0 for a dimension that is dynamic."""
    return [max(dimension.dim_value, 0) for dimension in value.type.tensor_type.shape.dim]


def take_int8_input(graph: onnx.GraphProto, normalisation: str) -> None:
    """Puts nodes before the model that turn a sample into what it was trained on."""
    from onnx import TensorProto, helper, numpy_helper

    weights = {weight.name for weight in graph.initializer}
    inputs = [each for each in graph.input if each.name not in weights]
    shape = extents(inputs[0]) if len(inputs) == 1 else []
    if len(shape) != 4 or any(given not in (0, side) for given, side in zip(shape[1:], (3, SIDE, SIDE), strict=True)):
        found = ", ".join(helper.printable_value_info(each) for each in inputs)
        raise UserError(f"the model must have one input, of Nx3x{SIDE}x{SIDE}, but it has {found}")
    old, element = inputs[0].name, inputs[0].type.tensor_type.elem_type
    if element not in (TensorProto.FLOAT, TensorProto.FLOAT16):
        raise UserError(f'the input "{old}" must be FP32 or FP16. Give the model as it was exported')

    scale = (1 / DEVIATIONS[normalisation]).astype(helper.tensor_dtype_to_np_dtype(element)).reshape(3, 1, 1)
    graph.initializer.append(numpy_helper.from_array(scale, f"{INPUT}_scale"))
    graph.node.insert(0, helper.make_node("Cast", [INPUT], [f"{INPUT}_float"], f"{INPUT}_cast", to=element))
    graph.node.insert(1, helper.make_node("Mul", [f"{INPUT}_float", f"{INPUT}_scale"], [old], f"{INPUT}_scaling"))
    batch = shape[0] or inputs[0].type.tensor_type.shape.dim[0].dim_param or "batch"
    graph.input.remove(inputs[0])
    graph.input.insert(0, helper.make_tensor_value_info(INPUT, TensorProto.INT8, [batch, 3, SIDE, SIDE]))


def give_class_output(graph: onnx.GraphProto) -> None:
    """Replaces the outputs with the best class, as INT32."""
    from onnx import TensorProto, helper, numpy_helper

    scores = next((each for each in graph.output if len(extents(each)) == 2 and extents(each)[1] != 1), None)
    if scores is None:
        found = ", ".join(helper.printable_value_info(each) for each in graph.output)
        raise UserError(f"the model must have an output with a score for each class, but it has {found}")
    graph.node.append(helper.make_node("ArgMax", [scores.name], ["best_score"], "best_score", axis=1, keepdims=0))
    best = "best_score"
    if extents(scores)[1] == 1001:  # TensorFlow's models start with a background class, which ImageNet's labels lack.
        graph.initializer.append(numpy_helper.from_array(np.array(1, np.int64), "background_classes"))
        graph.node.append(helper.make_node("Sub", [best, "background_classes"], ["best_label"], "best_label"))
        best = "best_label"
    graph.node.append(helper.make_node("Cast", [best], ["class_int32"], "class_int32", to=TensorProto.INT32))
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info("class_int32", TensorProto.INT32, [None]))


def read_model(file: Path, with_weights: bool) -> onnx.ModelProto:
    import onnx

    try:
        return onnx.load(file, load_external_data=with_weights)
    except Exception as error:  # Protobuf, onnx and the file system each have their own.
        raise UserError(f"cannot read {file} as an ONNX model: {error}") from None


def weight_locations(part: Any) -> Iterator[str]:
    """Of the external data of every tensor in this part of a model."""
    if hasattr(part, "external_data"):
        yield from (entry.value for entry in part.external_data if entry.key == "location")
        return
    for field, value in part.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from weight_locations(each)


def adapt_model(options: argparse.Namespace) -> bool:
    """Returns whether the batch is dynamic."""
    import onnx

    model = read_model(options.onnx, with_weights=True)
    take_int8_input(model.graph, options.normalisation)
    give_class_output(model.graph)
    model.ir_version = max(model.ir_version, 4)  # Before that, every weight had to be an input too.
    onnx.save(model, options.folder / "model.onnx")
    return extents(model.graph.input[0])[0] == 0


def build_engine(folder: Path, batches: Sequence[int], flags: Sequence[str]) -> None:
    command = [BIN / "ingotexec", f"--onnx={folder}/model.onnx", f"--saveEngine={folder}/model.engine"]
    for profile, batch in enumerate(batches):
        command += [
            f"--profile={profile}",
            *(f"--{end}Shapes={INPUT}:{batch}x3x{SIDE}x{SIDE}" for end in ("min", "opt", "max")),
        ]
    if subprocess.run([*map(str, command), "--skipInference", *flags]).returncode != 0:
        raise UserError("ingotexec could not build the engine")


def refuse_overwriting(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    def identity(file: Path) -> object:
        return (file.stat().st_dev, file.stat().st_ino) if file.exists() else file.resolve()

    uses = {identity(file): f"the input {file}" for file in inputs}
    for file in outputs:
        if identity(file) in uses and not file.is_char_device():
            raise UserError(f"cannot write {file}: it is {uses[identity(file)]}. Name another folder or file")
        uses[identity(file)] = f"the output {file}"


def check_files(options: argparse.Namespace, samples: Collection[str], calibration: Sequence[str]) -> None:
    folder, model = options.folder, options.onnx
    inputs = [file for file in (model, options.map, options.calibration_map) if file]
    outputs = [sample_file(folder, name) for name in samples]
    if options.images:
        inputs += [options.images / name for name in {*samples, *calibration}]
    if outputs:
        outputs += [folder / "val_map.txt", *(folder / "calibration").glob("sample_*.npy")]
    if model:
        inputs += [model.parent / name for name in weight_locations(read_model(model, with_weights=False))]
        named = {"--saveEngine": folder / "model.engine"}
        for flag, _, value in (each.partition("=") for each in options.build_flags):
            if flag.startswith(("--save", "--export", "--timingCache")) or flag == "--calib":
                named[flag] = Path(value)
        outputs += [folder / "model.onnx", *named.values()]
    refuse_overwriting(inputs, outputs)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--version", action="version", version="%(prog)s @PROJECT_VERSION@")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--images", type=Path, metavar="DIR", help="a folder of images")
    source.add_argument("--synthetic", type=positive, metavar="N", help="N samples of noise, for timing only")
    parser.add_argument(
        "--map", type=Path, metavar="FILE", help="the images' names and labels (default: all, unlabelled)"
    )
    parser.add_argument(
        "--calibration-map",
        type=Path,
        metavar="FILE",
        help=f"the images to calibrate on (default: {CALIBRATION_COUNT}, evenly spaced)",
    )
    parser.add_argument("--onnx", type=Path, metavar="FILE", help="the classifier")
    parser.add_argument(
        "--normalisation",
        choices=DEVIATIONS,
        default="torchvision",
        help="what it was trained on (default: torchvision)",
    )
    parser.add_argument(
        "--batches",
        type=positive,
        nargs="+",
        default=[1, 8, 64, 256, 1024],
        metavar="N",
        help="a profile is tuned for each, if the model's batch is dynamic (default: %(default)s)",
    )
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    if not (options.images or options.synthetic or options.onnx):
        parser.error("give --images, --synthetic or --onnx")
    if (options.map or options.calibration_map) and not options.images:
        parser.error("--map and --calibration-map need --images")
    default_flags = ["--best", f"--calibData={options.folder}/calibration"]
    options.build_flags = arguments[split + 1 :] if "--" in arguments else default_flags
    return options


def main() -> None:
    options = parse_options(sys.argv[1:])
    folder, images = options.folder, options.images
    labels, calibration = choose_samples(options)
    folder.mkdir(parents=True, exist_ok=True)
    check_files(options, labels, calibration)
    is_dynamic = options.onnx and adapt_model(options)  # First, because a wrong model is the quickest fault to find.
    if labels:
        write_samples(folder, labels, calibration, (lambda name: read_image(images / name)) if images else noise)
    if options.onnx:
        build_engine(folder, options.batches if is_dynamic else [], options.build_flags)
        paths = {"gpu_engines": "model.engine", "map_path": "val_map.txt", "tensor_path": "int8_linear"}
        flags = [f"--{flag}={folder / name}" for flag, name in paths.items()]
        print("To run it:", shlex.join([str(BIN / "ingot-mlperf"), *flags]))


if __name__ == "__main__":
    try:
        main()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}. Run: pip install onnx pillow")
