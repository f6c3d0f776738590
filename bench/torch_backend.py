"""Times torch.compile with Ingot's back end beside Inductor's default mode, in FP16 on a GPU. It needs the wheel.

Both are called from Python with default options, back to back. Without a GPU, it only compares Ingot with eager
PyTorch, in FP32.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

import harness
from harness import CORES, Failure
from peer import Peer
from suites.libraries import WORKLOADS

ON_GPU = torch.cuda.is_available()
MOST_ERROR = 1e-3
"""Or three times that of eager PyTorch in FP16."""


def placed(name: str, dtype: torch.dtype) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.set_num_threads(2)
    net, inputs = WORKLOADS[name].build()
    device = "cuda" if ON_GPU else "cpu"
    return net.to(device, dtype), [x.to(device, dtype if x.is_floating_point() else x.dtype) for x in inputs]


def median_ms(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    calls, end = 10, time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start) / calls)
    return statistics.median(times)


def timer(name: str, backend: str) -> Callable[[float], float]:
    net, inputs = placed(name, torch.half)
    fast = torch.compile(net, backend=backend)
    for _ in range(5):
        fast(*inputs)
    return lambda seconds: median_ms(lambda: fast(*inputs), seconds)


def check(name: str) -> tuple[float, float, float]:
    """Ingot's error and eager PyTorch's against FP32, and the seconds that Ingot adds to the first call."""
    import ingot.torch_backend
    from ingot.torch_backend import _stage

    net, inputs = placed(name, torch.float)
    torch.backends.cudnn.allow_tf32 = False
    exact = net(*inputs).double()
    if ON_GPU:
        net, inputs = net.half(), [x.half() if x.is_floating_point() else x for x in inputs]
    spent: list[float] = []

    def timed(owner: Any, function: str) -> None:
        original = getattr(owner, function)

        def wrapper(*arguments: Any) -> Any:
            start, result = time.perf_counter(), original(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        setattr(owner, function, wrapper)

    timed(ingot.torch_backend, "with_engines")
    timed(_stage.Stage, "_build")
    results = torch.compile(net, backend="ingot", options={} if ON_GPU else {"effort": 0})(*inputs), net(*inputs)
    ours, theirs = (float((each - exact).norm() / exact.norm()) for each in results)
    return ours, theirs, sum(spent)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="the models whose names match")
    parser.add_argument("--seconds", type=float, default=0.2, help="of each timing")
    parser.add_argument("--timeout", type=float, default=600)
    options = parser.parse_args()
    names = [name for name in WORKLOADS if re.search(options.only, name)]
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    peers = {(n, b): Peer("torch_backend.timer", n, b) for n in names for b in ("ingot", "inductor") if ON_GPU}
    times, failed = {}, False
    for (name, backend), peer in list(peers.items()):
        try:
            peer.wait_until_ready(options.timeout)
        except Failure as failure:
            harness.report_failure(f"{backend} {name}", failure)
            del peers[name, backend]
    for key, peer in peers.items():
        times[key] = peer.milliseconds(options.seconds, options.timeout)
    for peer in peers.values():
        peer.close()

    # On a GPU each of these is a second process, which finds its engines in the cache.
    with ProcessPoolExecutor(CORES // 2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        checks = {name: pool.submit(check, name) for name in names}
        columns = "Model", "Ingot, ms", "Inductor, ms", "Speed-up", "Error", "PyTorch's error", "Beyond tracing, s"
        harness.print_heading("torch.compile", *columns)
        ratios = []
        for name, checked in checks.items():
            if checked.exception():
                harness.report_failure(name, Failure(checked.exception()))
                failed = True
                continue
            (error, own_error, seconds), pair = (
                checked.result(),
                [times.get((name, b), 0) for b in ("ingot", "inductor")],
            )
            ratios += [pair[1] / pair[0]] if all(pair) else []
            cells = (f"{pair[0]:.3f}", f"{pair[1]:.3f}", f"{ratios[-1]:.2f}x") if all(pair) else "---"
            limit = max(MOST_ERROR, 3 * own_error)
            harness.print_row(name, *cells, harness.error_text(error, limit), f"{own_error:.1e}", f"{seconds:.1f}")
            failed |= not error <= limit
    harness.print_mean("Over Inductor", ratios, len(names))
    return int(failed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("INGOT_CACHE_DIR", cache)
        sys.exit(main())
