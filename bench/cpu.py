"""Times Ingot in FP32 at batch 1 beside ONNX Runtime and OpenVINO, and checks its answers against PyTorch's.

The engines take turns, so that a noisy machine treats them alike, and each figure is the best round's median.
Peak memory is that of the whole process: ingotexec loading a saved engine, or Python loading the ONNX model.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import harness
from cases import NETWORK_NAMES, REFERENCE_NETWORKS, Case, Workspace
from harness import CORES, Failure, Ingot
from peer import Peer
from peer_cpu import ROUND_S, SETTLE_S

ERROR_LIMIT = 2e-4
PEERS = {"ONNX Runtime": "peer_cpu.onnx_runtime", "OpenVINO": "peer_cpu.open_vino"}


@dataclass(frozen=True)
class Result:
    milliseconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.milliseconds:.1f} ms, {self.peak_mib:.0f} MiB"


def parse_arguments() -> argparse.Namespace:
    parser = harness.reference_parser(__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORK_NAMES, default=REFERENCE_NETWORKS)
    parser.add_argument("--threads", type=int, default=CORES, help="for every engine")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--int8", action="store_true", help="time INT8 instead, beside ONNX Runtime's INT8")
    return parser.parse_args()


def compare(ingot: Ingot, case: Case, threads: int, rounds: int) -> tuple[Result, dict[str, Result], float]:
    """Ingot's result, each peer's, and Ingot's relative error."""
    workspace = ingot.workspace
    harness.export(workspace, [case], CORES)
    with ExitStack() as cleanup:
        build = ingot.build([case], Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        peers = {}
        for name, factory in PEERS.items():
            peers[name] = Peer(factory, workspace.model(case.network), workspace.inputs(case), threads)
            cleanup.callback(peers[name].close)
            peers[name].wait_until_ready(ingot.timeout)

        ours = []
        times: dict[str, list[float]] = {name: [] for name in peers}
        for _ in range(rounds):
            ours.append(ingot.measure(build, case, ROUND_S, f"--cpuThreads={threads}"))
            for name, peer in peers.items():
                times[name].append(peer.milliseconds(ROUND_S, ingot.timeout))
                time.sleep(SETTLE_S)
    result = Result(min(each.milliseconds for each in ours), max(each.peak_mib for each in ours))
    return result, {name: Result(min(times[name]), peers[name].peak_mib) for name in peers}, ours[0].relative_error


def print_speed(ingot: Ingot, networks: list[str], threads: int, rounds: int) -> bool:
    """Returns whether every network ran and was right."""
    title = f"FP32, batch 1, {threads} threads: time, peak memory and Ingot's speed-up"
    harness.print_heading(title, "Network", "Ingot", *PEERS, "Relative error")
    ratios: dict[str, list[float]] = {name: [] for name in PEERS}
    passed = True
    for network in networks:
        try:
            ours, theirs, error = compare(ingot, Case(network, 1), threads, rounds)
        except Failure as failure:
            harness.report_failure(network, failure)
            passed = False
            continue
        for name, result in theirs.items():
            ratios[name].append(result.milliseconds / ours.milliseconds)
        cells = (f"{result} ({ratios[name][-1]:.2f}x)" for name, result in theirs.items())
        harness.print_row(network, ours, *cells, harness.error_text(error, ERROR_LIMIT))
        passed &= error <= ERROR_LIMIT
    for name in PEERS:
        harness.print_mean(f"Over {name}", ratios[name], len(networks))
    return passed


def main() -> int:
    arguments = parse_arguments()
    ingot = Ingot(arguments.ingotexec, "cpu", Workspace(arguments.work), tuple(arguments.flags), arguments.timeout)
    passed = True
    if arguments.accuracy:
        errors = {
            network: harness.prepare(ingot, network, [], accuracy=True, threads=CORES) for network in arguments.networks
        }
        passed &= harness.print_accuracy(errors, ERROR_LIMIT)
    if arguments.int8:
        import cpu_int8  # Not at the top, where every peer would pay for its libraries.

        passed &= cpu_int8.print_speed(ingot, arguments.networks, arguments.threads, arguments.rounds)
    elif not arguments.no_speed:
        passed &= print_speed(ingot, arguments.networks, arguments.threads, arguments.rounds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
