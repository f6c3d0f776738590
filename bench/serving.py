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

WARM_UP_S = 3


def measure(calls: list[Callable[[], object]], seconds: float) -> tuple[float, float, float]:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", type=Path, help="with one FP32 input, whose only dynamic dimension is the batch")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--port", type=int, default=8123)
    options, serve_flags = parser.parse_known_args()

    engine = ingot.Engine.load(options.engine)
    name, _, shape = engine.inputs[0]
    batches = {size: np.random.default_rng(0).random((size, *shape[1:]), np.float32) for size in (1, 8)}
    print_heading(
        "Images a second, and the time of a request", "Run", "Images/s", "p50, ms", "p99, ms", "Of the best bare"
    )
    best = 0.0
    for batch, contexts in [(1, 1), (8, 1), (1, CORES)]:
        calls = [bare_call(engine, batches[batch], CORES // contexts) for _ in range(contexts)]
        rate, p50, p99 = measure(calls, options.seconds)
        best = max(best, batch * rate)
        print_row(f"Bare, batch {batch}, {contexts} at once", f"{batch * rate:.1f}", f"{p50:.1f}", f"{p99:.1f}", "")

    command = [Path(sys.executable).with_name("ingot-serve"), f"model={options.engine}", f"--port={options.port}"]
    with subprocess.Popen([*map(str, command), *serve_flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any(line.startswith("Serving") for line in server.stdout or []):
                sys.exit("ingot-serve did not start")
            for clients in options.clients:
                calls = [served_call(name, batches[1], options.port) for _ in range(clients)]
                rate, p50, p99 = measure(calls, options.seconds)
                print_row(f"Served, {clients} clients", f"{rate:.1f}", f"{p50:.1f}", f"{p99:.1f}", f"{rate / best:.0%}")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
