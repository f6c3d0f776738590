"""Times Ingot in FP16 beside torch.compile on a GPU, and checks its answers against PyTorch's in FP32.

Exports, accuracy checks and the peer's compilations all run at once. Only then is anything timed, one case at a time.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
from cases import GPU_CASES, OTHER_CASES, Case, Workspace
from costs import TIMING_S, Timing, print_costs, print_wide_profile
from harness import CORES, Failure, Ingot
from peer import Peer

ERROR_LIMIT = 3e-2
PEER_COMPILE_TIMEOUT_S = 300


def parse_arguments() -> argparse.Namespace:
    parser = harness.reference_parser(__doc__)
    parser.add_argument("--cases", nargs="+", type=Case.parse, default=GPU_CASES, metavar="NETWORK:BATCH")
    parser.add_argument("--others", dest="cases", action="store_const", const=OTHER_CASES, help="eight other networks")
    parser.add_argument("--no-peer", action="store_true", help="reuse the peer's times in --work, if there are any")
    parser.add_argument("--costs", action="store_true", help="add untuned builds, loading, memory and a wide profile")
    parser.add_argument("--profile", type=Path, metavar="DIR", help="add to profiles.txt and builds.txt there")
    parser.add_argument("--device", default="cuda", help="Ingot's device")
    return parser.parse_args()


def ready_peers(peers: dict[Case, Peer], deadline: float) -> dict[Case, Peer]:
    ready = {}
    for case, peer in peers.items():
        try:
            peer.wait_until_ready(max(0, deadline - time.monotonic()))
            ready[case] = peer
        except Failure as failure:
            harness.report_failure(f"torch.compile {case}", failure)
    return ready


def time_peer(peer: Peer, case: Case, record: Path, timeout: float) -> None:
    try:
        milliseconds = peer.milliseconds(TIMING_S, timeout)
        record.write_text(str(milliseconds))
    except Failure as failure:
        harness.report_failure(f"torch.compile {case}", failure)
    peer.close()


def keep_log(folder: Path | None, file: str, case: Case, log: str) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / file).open("a") as stream:
            stream.write(f"===== {case}\n{log}\n")


def time_ingot(ingot: Ingot, case: Case, logs: Path | None, costs: bool) -> Timing | None:
    """None after a failure."""
    result = None
    with tempfile.TemporaryDirectory() as folder:
        try:
            if not ingot.workspace.folder(case).exists():
                raise Failure("it was not exported")
            build = ingot.build([case], Path(folder))
            keep_log(logs, "builds.txt", case, build.log)
            checks = [f"--identicalRuns={1000 if case.batch <= 8 else 50}"] if costs else []
            result = Timing(build.seconds, build.engine.stat().st_size, ingot.measure(build, case, TIMING_S, *checks))
            if logs:
                profile = ingot.measure(build, case, 0, "--iterations=5", "--dumpProfile")
                keep_log(logs, "profiles.txt", case, profile.log)
        except Failure as failure:
            harness.report_failure(case, failure)
            keep_log(logs, "builds.txt", case, str(failure))
    return result


def peer_record(workspace: Workspace, case: Case) -> Path:
    return workspace.root / f"torch-compile-{case}.ms"


def print_speed(ingot: Ingot, cases: list[Case], peers: dict[Case, Peer], arguments: argparse.Namespace) -> bool:
    """Returns whether every case ran and was right."""
    columns = "Case", "Build, s", "Ingot, ms", "torch.compile, ms", "Speed-up", "Relative error"
    harness.print_heading("FP16, fixed shapes, cold caches", *columns)
    ratios, timings = [], {}
    for case in cases:
        record = peer_record(ingot.workspace, case)
        if case in peers:
            time_peer(peers[case], case, record, ingot.timeout)
        peer_ms = float(record.read_text()) if record.exists() else None
        peer_text = f"{peer_ms:.3f}" if peer_ms else "-"
        timing = time_ingot(ingot, case, arguments.profile, arguments.costs)
        if timing is None:
            harness.print_row(case, "-", "FAILED", peer_text, "-", "-")
            continue
        timings[case], measured = timing, timing.measured
        if peer_ms:
            ratios.append(peer_ms / measured.milliseconds)
        ratio_text = f"{ratios[-1]:.2f}x" if peer_ms else "-"
        error = harness.error_text(measured.relative_error, ERROR_LIMIT)
        harness.print_row(case, f"{timing.build_s:.1f}", f"{measured.milliseconds:.3f}", peer_text, ratio_text, error)
    harness.print_mean("Over torch.compile", ratios, len(cases))
    if arguments.costs:
        print_costs(ingot, timings)
        print_wide_profile(ingot, timings)
    return len(timings) == len(cases) and all(each.measured.relative_error <= ERROR_LIMIT for each in timings.values())


def start_peers(workspace: Workspace, cases: list[Case]) -> dict[Case, Peer]:
    # Left alone, each peer would start a compiler process for every core.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(max(1, min(CORES, 2 * CORES // len(cases))))
    for case in cases:
        peer_record(workspace, case).unlink(missing_ok=True)
    return {case: Peer("peer_torch.compiled", case) for case in cases}


def main() -> int:
    arguments, start = parse_arguments(), time.monotonic()
    workspace = Workspace(arguments.work)
    workspace.root.mkdir(parents=True, exist_ok=True)
    flags = ("--fp16", *(["--verbose"] if arguments.profile else []), *arguments.flags)
    ingot = Ingot(arguments.ingotexec, arguments.device, workspace, flags, arguments.timeout)
    networks = list(dict.fromkeys(case.network for case in arguments.cases))
    timed = [] if arguments.no_speed else list(dict.fromkeys(arguments.cases))

    print("Exporting the networks and compiling the peer...", file=sys.stderr, flush=True)
    threads = max(1, CORES // len(networks))
    peers = start_peers(workspace, timed) if timed and not arguments.no_peer else {}
    with ThreadPoolExecutor(min(CORES, len(networks))) as pool:
        jobs = {
            name: pool.submit(harness.prepare, ingot, name, timed, arguments.accuracy, threads) for name in networks
        }
    errors = {name: job.result() for name, job in jobs.items()}
    passed = not arguments.accuracy or harness.print_accuracy(errors, ERROR_LIMIT)
    peers = ready_peers(peers, start + PEER_COMPILE_TIMEOUT_S)
    print(f"Ready after {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)

    if timed:
        passed &= print_speed(ingot, timed, peers, arguments)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
