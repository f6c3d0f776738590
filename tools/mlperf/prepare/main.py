"""Checks the files, then writes the model, the samples and the engine."""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .files import UserError, refuse_overwriting
from .models import extents, read_model, weight_locations
from .network import Network
from .options import DATA_FLAGS, NETWORKS, parse_options

BIN = Path(sys.argv[0]).resolve().parent


def calibration_files(folder: Path) -> list[Path]:
    return list((folder / "calibration").rglob("sample_*.npy"))


def check_files(options: argparse.Namespace, network: Network) -> None:
    folder, model = options.folder, options.onnx
    inputs = [file for name in ("onnx", *DATA_FLAGS) if (file := getattr(options, name))] + network.files_read()
    outputs = [*network.files_written(), folder / "val_map.txt", *calibration_files(folder)] if network.labels else []
    if model:
        inputs += [model.parent / name for name in weight_locations(read_model(model, with_weights=False))]
        named = {"--saveEngine": folder / "model.engine"}
        for flag, _, value in (each.partition("=") for each in options.build_flags):
            if flag.startswith(("--save", "--export", "--timingCache")) or flag == "--calib":
                named[flag] = Path(value)
        outputs += [folder / "model.onnx", *named.values()]
    refuse_overwriting(inputs, outputs)


def write_model(options: argparse.Namespace, network: Network) -> list[str]:
    """Returns ingotexec's flags for its profiles."""
    import onnx

    model = read_model(options.onnx, with_weights=True)
    network.adapt(model)
    model.ir_version = max(model.ir_version, 4)  # Before that, every weight had to be an input too.
    onnx.save(model, options.folder / "model.onnx")
    shape = extents(model.graph.input[0])
    batches = [shape[0]] if shape[0] else options.batches or network.BATCHES
    flags = []
    for profile, batch in enumerate(batches if 0 in shape else ()):
        ends = zip(("min", "opt", "max"), network.shapes(batch), strict=True)
        flags += [f"--profile={profile}", *(f"--{end}Shapes=*:{extent}" for end, extent in ends)]
    return flags


def write_samples(folder: Path, network: Network) -> None:
    for stale in calibration_files(folder):
        stale.unlink()
    network.write()
    lines = (name if label is None else f"{name}\t{label}" for name, label in network.labels.items())
    (folder / "val_map.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    kind, calibration = "samples" if network.is_real else "seeded stand-ins", len(calibration_files(folder))
    print(f"Wrote {len(network.labels)} {kind} and {calibration} files for calibration in {folder}", flush=True)


def build_engine(folder: Path, flags: Sequence[str]) -> None:
    files = [f"--onnx={folder}/model.onnx", f"--saveEngine={folder}/model.engine"]
    if subprocess.run([BIN / "ingotexec", *files, "--skipInference", *flags]).returncode != 0:
        raise UserError("ingotexec could not build the engine")


def harness_command(options: argparse.Namespace, network: Network) -> list[str]:
    folder = options.folder
    command = [str(BIN / "ingot-mlperf"), f"--model={options.model}", f"--gpu_engines={folder / 'model.engine'}"]
    command += [f"--map_path={folder / 'val_map.txt'}"]
    command += ["--tensor_path=" + ",".join(str(folder / name) for name in network.TENSOR_PATHS)]
    if network.TENSOR_PATHS[0].endswith(".npy"):
        command += ["--coalesced_tensor"]
    if (folder / "truth").exists() and not options.synthetic:
        command += [f"--truth_path={folder / 'truth'}"]
    return command


def prepare(options: argparse.Namespace) -> None:
    network = NETWORKS[options.model](options)
    options.folder.mkdir(parents=True, exist_ok=True)
    check_files(options, network)
    # First, because a wrong model is the quickest fault to find.
    profiles = write_model(options, network) if options.onnx else []
    if network.labels:
        write_samples(options.folder, network)
    if options.onnx:
        build_engine(options.folder, [*profiles, *options.build_flags])
        print("To run it:", shlex.join(harness_command(options, network)))


def main() -> None:
    try:
        prepare(parse_options(sys.argv[1:]))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}. Run: pip install onnx pillow")
