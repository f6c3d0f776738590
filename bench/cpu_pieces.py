"""Times the pieces of suites/pieces.py, transforms and 4-bit products in FP32 on the CPU, beside ONNX Runtime."""

import argparse
import json
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx.parser
import torch

import harness
import onnx
import peer_cpu
from harness import CORES
from suites.pieces import WORKLOADS


def export_piece(name: str, folder: Path) -> None:
    net, inputs = WORKLOADS[name].build()
    names = [f"x{i}" for i in range(len(inputs))]
    for each, value in zip(names, inputs, strict=True):
        np.save(folder / each, value.numpy())
    with torch.no_grad():
        torch.onnx.export(net, tuple(inputs), folder / "model.onnx", dynamo=False, opset_version=18, input_names=names)


def export_node(shape: tuple[int, ...], node: str, weights: dict[str, np.ndarray], folder: Path) -> None:
    header = '<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} g (float{list(shape)} x0) => (float[] y) {{ y = {node} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x0", np.random.default_rng(0).standard_normal(shape, np.float32))


def export_packed(rows: int, folder: Path) -> None:
    dice = np.random.default_rng(0)
    weights = {"w": dice.integers(0, 256, (4096, 128, 16), np.uint8), "s": dice.random((4096, 128), np.float32)}
    node = "com.microsoft.MatMulNBits<K = 4096, N = 4096, block_size = 32>(x0, w, s)"
    export_node((1, rows, 4096), node, weights, folder)


STFT_WEIGHTS = {"hop": np.array(160), "window": np.hanning(400).astype(np.float32)}
OPERATORS: dict[str, Callable[[Path], None]] = {
    "stft_of_400": partial(export_node, (1, 160_000, 1), "STFT(x0, hop, window)", STFT_WEIGHTS),
    "dft_of_4096": partial(export_node, (64, 4096, 1), "DFT(x0)", {}),
    "four_bits_one_row": partial(export_packed, 1),
    "four_bits_128_rows": partial(export_packed, 128),
}
PIECES: dict[str, Callable[[Path], None]] = {name: partial(export_piece, name) for name in WORKLOADS}


def compare(folder: Path, options: argparse.Namespace) -> tuple[float, float]:
    """The milliseconds of Ingot and of ONNX Runtime, which take turns."""
    files = {file.stem: file for file in folder.glob("x*.npy")}
    command = [
        options.ingotexec,
        *("--onnx=model.onnx", "--device=cpu", f"--cpuThreads={options.threads}", "--noDataTransfers"),
        "--loadInputs=" + ",".join(f"{name}:{file.name}" for name, file in files.items()),
        *("--warmUp=50", f"--duration={options.seconds}", "--iterations=3", "--exportTimes=times.json"),
    ]
    peer, ours, theirs = peer_cpu.onnx_runtime(folder / "model.onnx", files, options.threads), [], []
    for _ in range(options.rounds):
        harness.run([*command, *options.flags], options.timeout, folder)
        ours.append(statistics.median(each["computeMs"] for each in json.loads((folder / "times.json").read_text())))
        theirs.append(peer(options.seconds))
        time.sleep(peer_cpu.SETTLE_S)
    return min(ours), min(theirs)


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose names match")
    parser.add_argument("--threads", type=int, default=CORES, help="for both engines")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.3, help="of each timing")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for title, exporters in ("Operators", OPERATORS), ("Pieces", PIECES):
        harness.print_heading(title, "Case", "Ingot, ms", "ONNX Runtime, ms", "Speed-up")
        ratios = []
        for name in filter(re.compile(options.only).search, exporters):
            folder = options.work / "cpu_pieces" / name
            if not (folder / "model.onnx").exists():
                folder.mkdir(parents=True, exist_ok=True)
                exporters[name](folder)
            ours, theirs = compare(folder, options)
            ratios.append(theirs / ours)
            harness.print_row(name, f"{ours:.3g}", f"{theirs:.3g}", f"{ratios[-1]:.2f}x")
        harness.print_mean("Over ONNX Runtime", ratios, len(exporters))
    return 0


if __name__ == "__main__":
    sys.exit(main())
