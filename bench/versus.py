"""Times the workloads of suites/ in Ingot and in PyTorch on a GPU, and lists the steps that are far above their floors.

Each is exported, built and compiled beside the others. Only then is anything timed, one at a time.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import re
import shutil
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

import harness
import peer_torch
from harness import CORES, Failure
from peer import Peer
from suites.workload import Workload

SUITES = ("deployed", "pieces", "domains", "operators")
FAR_ABOVE = 5
LAUNCH_MS = 0.003  # The floor of the smallest step.


def workloads_of(suite: str) -> dict[str, Workload]:
    return dict(importlib.import_module(f"suites.{suite}").WORKLOADS)


def compiled(suite: str, name: str) -> Callable[[float], float]:
    workload = workloads_of(suite)[name]
    return peer_torch.timer_of_compiled(*workload.build(), workload.precision != "tf32")


def error_of(actual: np.ndarray, expected: np.ndarray) -> float:
    exact = expected.astype(np.float64).ravel()
    return float(np.linalg.norm(actual.ravel() - exact) / np.linalg.norm(exact))


@dataclass(frozen=True)
class Job:
    suite: str
    name: str
    options: argparse.Namespace

    @property
    def folder(self) -> Path:
        return Path(self.options.work, self.suite, self.name)

    @property
    def workload(self) -> Workload:
        return workloads_of(self.suite)[self.name]

    def export(self) -> None:
        """Writes the model, its inputs, its result in FP32, and the peer's result."""
        self.folder.mkdir(parents=True, exist_ok=True)
        net, inputs = peer_torch.as_peer(*self.workload.build(), self.workload.precision == "half", False)
        names = [f"x{i}" for i in range(len(inputs))]
        for name, value in zip(names, inputs, strict=True):
            np.save(self.folder / name, value.cpu().numpy())
        torch.onnx.export(
            net,
            tuple(inputs),
            str(self.folder / "model.onnx"),
            dynamo=False,
            opset_version=18,
            input_names=names,
            output_names=["y"],
        )
        for file, is_peer in ("expected", False), ("peer", True):
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = is_peer
            dtype = torch.half if is_peer and self.workload.precision != "tf32" else torch.float
            result = net.to(dtype)(*(value.to(dtype) if value.is_floating_point() else value for value in inputs))
            np.save(self.folder / file, result.cpu().numpy())
        torch.cuda.empty_cache()

    def ingotexec(self, *flags: str) -> str:
        return harness.run(
            [self.options.ingotexec, *flags],
            self.options.timeout,
            self.folder,
            INGOT_CACHE_DIR=str(self.folder / "cache"),
        )

    def build(self) -> float:
        """Its seconds, with an empty cache."""
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        precision, start = ["--fp16"] if self.workload.precision == "mixed" else [], time.perf_counter()
        log = self.ingotexec(
            "--onnx=model.onnx", "--saveEngine=engine", "--skipInference", *precision, *self.options.flags
        )
        (self.folder / "build.txt").write_text(log)
        return time.perf_counter() - start

    def prepare(self) -> float | None:
        warnings.simplefilter("ignore")
        torch.set_num_threads(2)
        if not (self.folder / "peer.npy").exists():
            with torch.no_grad():
                self.export()
        return None if self.options.alone else self.build()

    def measure(self) -> tuple[float, float]:
        """Ingot's milliseconds and its error."""
        feed = ",".join(f"{file.stem}:{file.name}" for file in self.folder.glob("x*.npy"))
        log = self.ingotexec(
            "--loadEngine=engine",
            f"--loadInputs={feed}",
            "--noDataTransfers",
            "--warmUp=30",
            f"--duration={self.options.seconds}",
            "--iterations=3",
            f"--identicalRuns={self.options.identical_runs}",
            "--exportTimes=times.json",
            "--dumpProfile",
            "--exportProfile=profile.json",
            "--dumpRawBindingsToFile",
        )
        (self.folder / "run.txt").write_text(log)
        dumped = next(self.folder.glob("y.output.*.raw"))
        actual = np.fromfile(dumped, dumped.suffixes[-2].removeprefix(".").replace("fp", "float"))
        times = [each["computeMs"] for each in json.loads((self.folder / "times.json").read_text())]
        return statistics.median(times), error_of(actual, np.load(self.folder / "expected.npy"))

    def eager_ms(self) -> float:
        """In the better of its two layouts."""
        net, inputs = self.workload.build()
        layouts = (False, True) if inputs[0].dim() > 3 and list(net.parameters()) else (False,)
        peers = (peer_torch.as_peer(net, inputs, True, channels_last) for channels_last in layouts)
        return min(peer_torch.median_ms(partial(model, *values), self.options.seconds) for model, values in peers)

    def slow_steps(self) -> list[tuple[object, ...]]:
        steps = json.loads((self.folder / "profile.json").read_text())[1:]
        return [
            (self.name, step["name"], f"{1000 * step['averageMs']:.0f}", f"{1000 * step['floorMs']:.1f}")
            for step in steps
            if step["averageMs"] > FAR_ABOVE * max(step["floorMs"], LAUNCH_MS)
        ]


def report(job: Job, build_s: float | None, peer: Peer | None) -> float | None:
    """Prints a row, and returns the speed-up if there is a peer."""
    peer_ms = None
    if peer:
        peer_ms = peer.milliseconds(job.options.seconds, job.options.timeout)
        peer.close()
    elif not job.options.no_peer and not job.workload.compiled:
        peer_ms = job.eager_ms()
    build_s = build_s or job.build()
    ms, error = job.measure()
    peer_error = error_of(np.load(job.folder / "peer.npy"), np.load(job.folder / "expected.npy"))
    peer_cells = (f"{peer_ms:.4f}", f"{peer_ms / ms:.2f}x") if peer_ms else ("-", "-")
    harness.print_row(job.name, f"{build_s:.1f}", f"{ms:.4f}", *peer_cells, f"{error:.1e}", f"{peer_error:.1e}")
    if not error <= max(3 * peer_error, 2e-3):
        raise Failure("its result is wrong")
    return peer_ms and peer_ms / ms


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--only", default="", metavar="REGEX", help="the workloads whose names match")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--alone", action="store_true", help="build one at a time, for true build times")
    parser.add_argument("--seconds", type=float, default=0.3, help="of each timing")
    parser.add_argument("--identical-runs", type=int, default=1000)
    parser.set_defaults(timeout=300)
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    warnings.simplefilter("ignore")
    jobs = [
        Job(suite, name, options)
        for suite in options.suites
        for name in workloads_of(suite)
        if re.search(options.only, name)
    ]
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(max(1, CORES // 4)))
    peers = {
        job.name: Peer("versus.compiled", job.suite, job.name)
        for job in jobs
        if job.workload.compiled and not options.no_peer
    }
    with ProcessPoolExecutor(max(1, CORES // 2), multiprocessing.get_context("spawn")) as pool:
        builds = [pool.submit(job.prepare) for job in jobs]
    for name in list(peers):
        try:
            peers[name].wait_until_ready(options.timeout)
        except Failure as failure:
            harness.report_failure(f"torch.compile {name}", failure)
            del peers[name]

    slow, failed = [], False
    for suite in options.suites:
        harness.print_heading(
            suite, "Workload", "Build, s", "Ingot, ms", "PyTorch, ms", "Speed-up", "Error", "PyTorch's error"
        )
        ratios = []
        for job, build in zip(jobs, builds, strict=True):
            try:
                if job.suite == suite:
                    ratios.append(report(job, build.result(), peers.get(job.name)))
                    slow += job.slow_steps()
            except Exception as failure:  # PyTorch's exporter raises any kind.
                harness.report_failure(job.name, Failure(failure))
                failed = True
        harness.print_mean("Over PyTorch", [ratio for ratio in ratios if ratio], len(ratios))
    harness.print_heading(f"Steps over {FAR_ABOVE} times their floors", "Workload", "Step", "Time, us", "Floor, us")
    for row in slow:
        harness.print_row(*row)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
