"""What the GPU and CPU benchmarks share: exporting, running ingotexec, checking accuracy and printing tables."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cases import Case, Workspace, accuracy_cases

ROOT = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0))
EXPORT_TIMEOUT_S = 600


class Failure(Exception):
    """One measurement failed or hung. The others go on."""


def run(command: Sequence[str | Path], timeout: float, cwd: Path | None = None, **env: str) -> str:
    """The command's output. A failure carries all of it."""
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=timeout, cwd=cwd, env=os.environ | env
        )
    except subprocess.TimeoutExpired as expired:
        raise Failure(f"{(expired.output or b'').decode(errors='replace')}timed out after {timeout:g} s") from None
    output = done.stdout.decode(errors="replace")
    if done.returncode != 0:
        raise Failure(f"{output}exit status {done.returncode}")
    return output


def report_failure(what: object, failure: Failure) -> None:
    tail = [line[:400] for line in str(failure).splitlines() if not line.startswith("&&&&")][-6:]
    print(f"{what} FAILED:", *tail, sep="\n    ", file=sys.stderr, flush=True)


def export(workspace: Workspace, cases: Sequence[Case], threads: int) -> None:
    """Exports whatever is missing of `cases`, which belong to one network."""
    if not all(workspace.folder(case).exists() for case in cases):
        command = [sys.executable, str(ROOT / "bench/export.py"), str(workspace.root), *map(str, cases)]
        run(command, EXPORT_TIMEOUT_S, OMP_NUM_THREADS=str(threads))


def shapes_flag(flag: str, shapes: Mapping[str, Iterable[int]]) -> str:
    return f"--{flag}=" + ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())


@dataclass(frozen=True)
class Build:
    engine: Path
    seconds: float
    log: str


@dataclass(frozen=True)
class Measurement:
    milliseconds: float
    relative_error: float
    peak_mib: float
    log: str


@dataclass(frozen=True)
class Ingot:
    """ingotexec on one device. Engines are always saved by one process and loaded by another."""

    executable: Path
    device: str
    workspace: Workspace
    build_flags: tuple[str, ...]
    timeout: float

    def build(self, cases: Sequence[Case], folder: Path, *flags: str) -> Build:
        """One engine for all of `cases`, tuned for the last, made with empty caches. Its time is the process's."""
        shapes = [self.workspace.shapes(case) for case in cases]
        least = {name: np.min([each[name] for each in shapes], axis=0) for name in shapes[0]}
        most = {name: np.max([each[name] for each in shapes], axis=0) for name in shapes[0]}
        engine, start = folder / "model.engine", time.perf_counter()
        log = self._run(
            folder,
            f"--onnx={self.workspace.model(cases[0].network)}",
            f"--saveEngine={engine}",
            "--skipInference",
            shapes_flag("minShapes", least),
            shapes_flag("optShapes", shapes[-1]),
            shapes_flag("maxShapes", most),
            *self.build_flags,
            *flags,
        )
        return Build(engine, time.perf_counter() - start, log)

    def measure(self, build: Build, case: Case, seconds: float, *flags: str) -> Measurement:
        """The median time of back-to-back runs with inputs on the device, and the worst output's error."""
        folder = build.engine.parent
        log = self._run(
            folder,
            f"--loadEngine={build.engine}",
            "--loadInputs=" + ",".join(f"{name}:{file}" for name, file in self.workspace.inputs(case).items()),
            "--noDataTransfers",
            f"--warmUp={seconds * 1000 / 6}",
            f"--duration={seconds}",
            f"--iterations={3 if seconds else 1}",
            "--exportTimes=times.json",
            "--dumpRawBindingsToFile",
            *flags,
        )
        times = [each["computeMs"] for each in json.loads((folder / "times.json").read_text())]
        errors = [relative_error(folder, name, file) for name, file in self.workspace.outputs(case).items()]
        peak = float(re.findall(r"Peak host memory: (\S+) MiB", log)[0])
        return Measurement(statistics.median(times), float(np.max(errors)), peak, log)

    def accuracy(self, network: str) -> list[float]:
        """The errors of one engine with a range of shapes, at each of the network's accuracy cases."""
        cases = accuracy_cases(network)
        with tempfile.TemporaryDirectory() as folder:
            build = self.build(cases, Path(folder))
            return [self.measure(build, case, 0).relative_error for case in cases]

    def _run(self, folder: Path, *flags: str) -> str:
        caches = {"INGOT_CACHE_DIR": str(folder / "ingot-cache"), "CUDA_CACHE_PATH": str(folder / "cuda-cache")}
        return run([self.executable, f"--device={self.device}", *flags], self.timeout, folder, **caches)


def relative_error(folder: Path, name: str, reference: Path) -> float:
    """The norm of the difference over the norm of the reference, for an output that ingotexec dumped in `folder`."""
    expected = np.load(reference).astype(np.float64)
    dumped = folder / f"{name}.output.{'.'.join(map(str, expected.shape))}.fp32.raw"
    if not dumped.exists():
        raise Failure(f"output {name} is not an FP32 tensor of shape {expected.shape}")
    actual = np.fromfile(dumped, np.float32).reshape(expected.shape)
    dumped.unlink()
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def prepare(ingot: Ingot, network: str, timed: Sequence[Case], accuracy: bool, threads: int) -> list[float] | None:
    """Exports the network's share of `timed`. If asked for its accuracy, returns that, or None after a failure."""
    cases = [case for case in timed if case.network == network] + list(accuracy_cases(network) if accuracy else ())
    try:
        export(ingot.workspace, cases, threads)
        return ingot.accuracy(network) if accuracy else None
    except Failure as failure:
        report_failure(network, failure)
        return None


def error_text(error: float, limit: float) -> str:
    return f"{error:.1e}" + ("" if error <= limit else " WRONG")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*("---" for _ in columns))


def print_accuracy(errors: Mapping[str, Sequence[float] | None], limit: float) -> bool:
    """Prints the results of Ingot.accuracy(), with None for a failure. Returns whether all are within `limit`."""
    print_heading(f"One engine at two sizes: relative error against PyTorch, limit {limit:.0e}", "Case", "Error")
    for network, results in errors.items():
        for index, case in enumerate(accuracy_cases(network)):
            print_row(case, error_text(results[index], limit) if results else "FAILED")
    return all(results and all(error <= limit for error in results) for results in errors.values())


def print_mean(label: str, ratios: Sequence[float], expected: int) -> None:
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\n{label}: geometric mean {mean:.2f}x, lowest {min(ratios):.2f}x ({len(ratios)} of {expected} cases)")


def absolute_path(text: str) -> Path:
    return Path(text).resolve()


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ingotexec", type=absolute_path, default=ROOT / "build/bin/ingotexec")
    parser.add_argument("--work", type=absolute_path, default=ROOT / ".cache/bench", help="keeps the exported models")
    parser.add_argument("--timeout", type=float, default=120, help="seconds allowed for each run of ingotexec")
    parser.add_argument("flags", nargs="*", help="after --, more flags for each build")
    return parser


def reference_parser(description: str | None) -> argparse.ArgumentParser:
    """For the benchmarks of the reference networks."""
    parser = argument_parser(description)
    parser.add_argument("--accuracy", action="store_true", help="also check one engine for each network at two sizes")
    parser.add_argument("--no-speed", action="store_true", help="leave out the table of times")
    return parser
