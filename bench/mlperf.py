"""Runs BERT-large, RetinaNet and 3D-UNet in a shortened Offline scenario, with seeded weights and stand-in samples.

All are exported and built at once, in INT8 as NVIDIA's submissions are, and then timed one at a time. Each one's log,
which ends with the time of every step, goes to NAME.txt in --profile.
"""

import re
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import CORES, Failure


@dataclass(frozen=True)
class Network:
    name: str
    size: int
    samples: int
    batch: int
    published: float  # NVIDIA's samples/s on one H100.
    queries: int  # The least that a run has. BERT and 3D-UNet take each sample once, since they differ in their work.


NETWORKS = (
    Network("retinanet", 800, 64, 16, 1728, 1024),
    Network("3d-unet", 128, 43, 2, 6.445, 43),
    Network("bert", 384, 10833, 256, 9369, 10833),
)
TINY = (
    Network("retinanet", 64, 4, 2, 1728, 8),
    Network("3d-unet", 8, 3, 2, 6.445, 3),
    Network("bert", 32, 20, 4, 9369, 20),
)


class Trial:
    def __init__(self, network: Network, ingotexec: Path, work: Path, logs: Path) -> None:
        self.network, self.ingotexec, self.folder = network, ingotexec, work / f"mlperf-{network.name}-{network.size}"
        self.log = logs / f"{network.name}.txt"
        self.command: list[str] = []
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log.write_text("")

    def run(self, *command: str | Path, timeout: float, **env: str) -> str:
        start, output = time.perf_counter(), ""
        try:
            output = harness.run(command, timeout, self.folder, **env)
            return output
        except Failure as failure:
            output = str(failure)
            raise
        finally:
            with self.log.open("a") as log:
                print(output, f"That took {time.perf_counter() - start:.1f} s.\n", file=log)

    def prepare(self, flags: list[str], timeout: float) -> None:
        network, model, deadline = self.network, self.folder / "exported.onnx", time.monotonic() + timeout
        exporter = [
            sys.executable,
            str(Path(__file__).with_name("mlperf_networks.py")),
            network.name,
            str(network.size),
        ]
        settings = {"model": network.name, "onnx": model, "size": network.size, "synthetic": network.samples}
        settings |= {"batches": network.batch, "calibration-count": 1}
        try:
            if not model.exists():
                tiny = ["--tiny"] if network in TINY else []
                self.run(*exporter, model, *tiny, timeout=timeout, OMP_NUM_THREADS=str(max(CORES // 3, 1)))
            log = self.run(
                sys.executable,
                self.ingotexec.with_name("ingot-mlperf-prepare"),
                self.folder,
                *(f"--{flag}={value}" for flag, value in settings.items()),
                *("--", *(flags or ["--best"]), f"--calibData={self.folder}/calibration"),
                timeout=deadline - time.monotonic(),
            )
            self.command = shlex.split(log.partition("To run it:")[2])
        except Failure as failure:
            harness.report_failure(network.name, failure)

    def measure(self, seconds: float, timeout: float) -> None:
        network = self.network
        settings = [f"--set=min_duration={seconds * 1000:.0f}", f"--set=*.Offline.min_query_count={network.queries}"]
        # A warm-up on every volume would take as long as the run.
        warm_up = f"--warmup_duration={0 if network.name == '3d-unet' else seconds / 4}"
        log = self.run(*self.command, *settings, warm_up, timeout=timeout)
        rate = float(re.findall(r"Offline: VALID, (\S+) samples/s", log)[0])
        held = re.findall(r"samples in \w+ memory(?:, of )?(.*)", log)[0]
        harness.print_row(
            network.name, f"{rate:,.5g}", f"{network.published:,}", f"{rate / network.published:.2f}x", held
        )

    def profile(self, timeout: float) -> None:
        flags = ["--loadEngine=model.engine", "--noDataTransfers", "--duration=0.3", "--iterations=2", "--dumpProfile"]
        self.run(self.ingotexec, *flags, timeout=timeout)


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=[each.name for each in NETWORKS])
    parser.add_argument("--seconds", type=float, default=30, help="the least that each run lasts")
    parser.add_argument("--profile", type=harness.absolute_path, default=Path.cwd(), metavar="DIR")
    parser.add_argument("--tiny", action="store_true", help="small networks and samples, to rehearse on a CPU")
    parser.set_defaults(timeout=600)
    arguments = parser.parse_args()
    arguments.profile.mkdir(parents=True, exist_ok=True)
    chosen = [each for each in (TINY if arguments.tiny else NETWORKS) if each.name in (arguments.only or [each.name])]
    trials = [Trial(each, arguments.ingotexec, arguments.work, arguments.profile) for each in chosen]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda trial: trial.prepare(arguments.flags, arguments.timeout), trials))

    harness.print_heading("Offline, shortened, on stand-ins", "Network", "Samples/s", "NVIDIA's", "Ratio", "Samples")
    passed = 0
    for trial in (each for each in trials if each.command):
        try:
            trial.measure(arguments.seconds, arguments.timeout)
            trial.profile(arguments.timeout)
            passed += 1
        except Failure as failure:
            harness.report_failure(trial.network.name, failure)
    return 0 if passed == len(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
