"""The command line."""

import argparse
from pathlib import Path

from .bert import Bert
from .network import Network
from .resnet import DEVIATIONS, ResNet
from .retinanet import RetinaNet
from .unet import UNet

DESCRIPTION = """Prepares samples and an engine for ingot-mlperf, and prints the command that runs them.

Writes samples, FOLDER/calibration and FOLDER/val_map.txt from a data set or from noise, and FOLDER/model.onnx and
FOLDER/model.engine from a model. Flags after -- go to ingotexec, in place of --best and --calibData."""
NETWORKS: dict[str, type[Network]] = {"resnet50": ResNet, "bert": Bert, "retinanet": RetinaNet, "3d-unet": UNet}
DATA_FLAGS = {
    "images": ("DIR", "resnet50 and retinanet: a folder of images"),
    "annotations": ("FILE", "retinanet: the images' names and objects, in COCO's format"),
    "squad": ("FILE", "bert: the questions, as in dev-v1.1.json"),
    "vocab": ("FILE", "bert: its vocab.txt"),
    "cases": ("DIR", "3d-unet: KiTS19's folder of cases"),
    "map": ("FILE", "resnet50 and 3d-unet: the samples' names, and the images' labels (default: all, unlabelled)"),
    "calibration_map": ("FILE", "the images or cases to calibrate on (default: some of the samples)"),
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def defaults(field: str) -> str:
    return "default: " + ", ".join(f"{getattr(network, field)} for {name}" for name, network in NETWORKS.items())


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--version", action="version", version="%(prog)s @PROJECT_VERSION@")
    add("--model", choices=NETWORKS, type=str.lower, default="resnet50", help="the network (default: resnet50)")
    add("--synthetic", type=positive, metavar="N", help="N seeded stand-ins for samples, for timing only")
    for name, (metavar, text) in DATA_FLAGS.items():
        add(flag(name), type=Path, metavar=metavar, help=text)
    add(
        "--calibration-count",
        type=positive,
        metavar="N",
        help=f"how many, evenly spaced ({defaults('CALIBRATION_COUNT')})",
    )
    add(
        "--size",
        type=positive,
        metavar="N",
        help=f"an image's or window's side, or the most tokens ({defaults('SIZE')})",
    )
    add("--onnx", type=Path, metavar="FILE", help="the model")
    add("--normalisation", choices=DEVIATIONS, default="torchvision", help="of its images (default: torchvision)")
    add(
        "--batches",
        type=positive,
        nargs="+",
        metavar="N",
        help=f"a profile is tuned for each, if the model's batch is dynamic ({defaults('BATCHES')})",
    )
    return parser


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = make_parser()
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    network = NETWORKS[options.model]
    given, source = [name for name in DATA_FLAGS if getattr(options, name)], " and ".join(map(flag, network.SOURCE))
    for name in given:
        if name not in network.SOURCE + network.EXTRAS:
            parser.error(f"{flag(name)} is not for --model={options.model}, whose samples come from {source}")
    if given and options.synthetic:
        parser.error(f"--synthetic takes the place of {source}, so leave out {flag(given[0])}")
    if given and not set(network.SOURCE) <= set(given):
        parser.error(f"for --model={options.model}, a data set needs {source}")
    if not (given or options.synthetic or options.onnx):
        parser.error(f"give {source}, --synthetic or --onnx")
    default_flags = ["--best", f"--calibData={options.folder}/calibration"]
    options.build_flags = arguments[split + 1 :] if "--" in arguments else default_flags
    return options
