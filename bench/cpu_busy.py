"""Times a network on two cores, alone and beside one process that never sleeps.

The builds take turns, so that a noisy machine treats them alike. Each figure is the best round's mean, since a median
would hide runs that stall.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import harness
from cases import NETWORK_NAMES, Case, Workspace
from harness import Build, Ingot

SLOWDOWN_LIMIT = 2.5
ROUND_S = 2


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--network", choices=NETWORK_NAMES, default="resnet50")
    parser.add_argument("--earlier", type=harness.absolute_path, help="another ingotexec to compare with")
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def mean_milliseconds(ingot: Ingot, build: Build, case: Case) -> float:
    ingot.measure(build, case, ROUND_S)
    runs = json.loads((build.engine.parent / "times.json").read_text())
    return statistics.fmean(run["computeMs"] for run in runs)


def main() -> int:
    arguments = parse_arguments()
    workspace, case = Workspace(arguments.work), Case(arguments.network, 1)
    harness.export(workspace, [case], harness.CORES)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    executables = [each for each in (arguments.ingotexec, arguments.earlier) if each]
    ingots = [Ingot(each, "cpu", workspace, tuple(arguments.flags), arguments.timeout) for each in executables]
    quiet: dict[Ingot, list[float]] = {ingot: [] for ingot in ingots}
    busy: dict[Ingot, list[float]] = {ingot: [] for ingot in ingots}
    with tempfile.TemporaryDirectory() as folder:
        builds = {ingot: ingot.build([case], Path(tempfile.mkdtemp(dir=folder))) for ingot in ingots}
        for _ in range(arguments.rounds):
            for ingot, build in builds.items():
                quiet[ingot].append(mean_milliseconds(ingot, build, case))
                with busy_process():
                    busy[ingot].append(mean_milliseconds(ingot, build, case))

    title = f"{case} on two cores, with a limit of {SLOWDOWN_LIMIT}x"
    harness.print_heading(title, "Build", "Alone", "Beside a busy process", "Slowdown")
    for ingot in ingots:
        alone, beside = min(quiet[ingot]), min(busy[ingot])
        harness.print_row(ingot.executable, f"{alone:.1f} ms", f"{beside:.1f} ms", f"{beside / alone:.2f}x")
    return 0 if min(busy[ingots[0]]) <= SLOWDOWN_LIMIT * min(quiet[ingots[0]]) else 1


if __name__ == "__main__":
    sys.exit(main())
