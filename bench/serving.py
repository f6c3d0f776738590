"""Compares ingot-serve with the bare engine on this machine. It needs the wheel with its serve extra.

The clients run here too, so on a CPU their work counts against the server.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import ingot
from harness import CORES, print_heading, print_row

WARM_UP_S = 2
Figures = tuple[float, float, float]


def measure(calls: list[Callable[[], object]], seconds: float) -> Figures:
    """Each of `calls` is made over and over by a thread of its own. Returns calls a second, and p50 and p99 in ms."""
    start = time.perf_counter() + WARM_UP_S

    def repeat(call: Callable[[], object]) -> list[float]:
        times = []
        while (before := time.perf_counter()) < start + seconds:
            call()
            if start <= (after := time.perf_counter()) < start + seconds:
                times.append(1000 * (after - before))
        return times

    with ThreadPoolExecutor(len(calls)) as pool:
        times = [each for its_times in pool.map(repeat, calls) for each in its_times]
    return len(times) / seconds, statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[-1]


def bare_call(engine: ingot.Engine, image: np.ndarray, threads: int) -> Callable[[], object]:
    context = engine.context(threads=threads)
    return lambda: context.run({engine.inputs[0].name: image})


def served_call(name: str, image: np.ndarray, port: int) -> Callable[[], object]:
    tensor = {"name": name, "datatype": "FP32", "shape": image.shape, "parameters": {"binary_data_size": image.nbytes}}
    header = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    body, connection = header + image.tobytes(), http.client.HTTPConnection("127.0.0.1", port)

    def call() -> None:
        connection.request(
            "POST", "/v2/models/model/infer", body, {"Inference-Header-Content-Length": str(len(header))}
        )
        response = connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(answer.decode())

    return call


def time_bare(engine: ingot.Engine, batches: dict[int, np.ndarray], seconds: float) -> dict[str, Figures]:
    figures = {}
    for batch, contexts in [(1, 1), (1, CORES), (8, 1)]:
        rate, p50, p99 = measure(
            [bare_call(engine, batches[batch], CORES // contexts) for _ in range(contexts)], seconds
        )
        figures[f"Bare, batch {batch}, {contexts} at once"] = batch * rate, p50, p99
    return figures


def time_served(
    command: list[str], name: str, batches: dict[int, np.ndarray], port: int, seconds: float
) -> dict[str, Figures]:
    figures = {}
    with subprocess.Popen([*command, f"--port={port}"], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any(line.startswith("Serving") for line in server.stdout or []):
                sys.exit("ingot-serve did not start")
            for batch, clients in [(1, 1), (1, 4 * CORES), (1, 16 * CORES), (8, 2 * CORES)]:
                rate, p50, p99 = measure([served_call(name, batches[batch], port) for _ in range(clients)], seconds)
                figures[f"Served, batch {batch}, {clients} clients"] = batch * rate, p50, p99
        finally:
            server.terminate()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", type=Path, help="with one FP32 input, whose only dynamic dimension is the batch")
    parser.add_argument("--seconds", type=float, default=10, help="for each row")
    parser.add_argument("--port", type=int, default=8123)
    options, serve_flags = parser.parse_known_args()

    engine = ingot.Engine.load(options.engine)
    name, _, shape = engine.inputs[0]
    batches = {size: np.random.default_rng(0).random((size, *shape[1:]), np.float32) for size in (1, 8)}
    command = [str(Path(sys.executable).with_name("ingot-serve")), f"model={options.engine}", *serve_flags]
    # The bare engine runs before and after, because a shared machine's speed drifts.
    before = time_bare(engine, batches, options.seconds / 2)
    served = time_served(command, name, batches, options.port, options.seconds)
    after = time_bare(engine, batches, options.seconds / 2)

    bare = {run: np.mean([before[run], after[run]], axis=0) for run in before}
    best = max(figures[0] for figures in bare.values())
    print_heading("Throughput, and the time of a request", "Run", "Images/s", "p50, ms", "p99, ms", "Of the best bare")
    for run, (rate, p50, p99) in [*bare.items(), *served.items()]:
        print_row(run, f"{rate:.1f}", f"{p50:.0f}", f"{p99:.0f}", f"{rate / best:.0%}")


if __name__ == "__main__":
    main()
