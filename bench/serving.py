"""What ingot-serve adds on this machine. It needs the wheel, onnx and tritonclient[grpc,http].

It times a small model's request with Triton's clients, beside handlers that do nothing. Given an engine, it also
compares its served rate with its bare one. The clients run here too, so their work counts against the server.
"""

import argparse
import multiprocessing
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import onnx.parser
import tritonclient.grpc
import tritonclient.http

import ingot
import onnx
from harness import ROOT, print_heading, print_row
from served import apply_load, binary_request, serving

PROGRAM = Path(sys.executable).with_name("ingot-serve")
SMALL = '<ir_version: 10, opset_import: ["" : 21]> g (float[N, 16] x) => (float[N, 16] y) { y = Relu(x) }'
LIGHT = """<ir_version: 10, opset_import: ["" : 21]> g (uint8[N, 150528] x) => (float[N, 1000] y)
    <int64[1] start = {0}, int64[1] end = {1000}, int64[1] axis = {1}>
    { part = Slice(x, start, end, axis) y = Cast<to = 1>(part) }"""
CLIENTS = (1, 8, 32)
ROUNDS = 3  # The rivals take turns, because a shared machine's speed drifts.
WARM_UP_S = 1


def answer_with_nothing(ports: "multiprocessing.Queue[tuple[int, int]]") -> None:
    """Neither handler looks at its request, which a client of HTTP sends in one piece."""
    server = grpc.server(ThreadPoolExecutor(1))
    methods = {"ModelInfer": grpc.unary_unary_rpc_method_handler(lambda *_: b"")}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("inference.GRPCInferenceService", methods)])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ports.put((listener.getsockname()[1], server.add_insecure_port("127.0.0.1:0")))
        server.start()
        client, _ = listener.accept()
        while client.recv(1 << 16):
            client.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n{"outputs":[]}')
        server.wait_for_termination()


def triton_call(protocol: Any, port: int) -> Callable[[], object]:
    client = protocol.InferenceServerClient(f"127.0.0.1:{port}")
    x = protocol.InferInput("x", [1, 16], "FP32").set_data_from_numpy(np.ones((1, 16), np.float32))
    return lambda: client.infer("model", [x])


def milliseconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def time_small_requests() -> None:
    spawning = multiprocessing.get_context("spawn")
    idle = spawning.Process(target=answer_with_nothing, args=(ports := spawning.Queue(),), daemon=True)
    idle.start()
    idle_ports = ports.get()
    with tempfile.TemporaryDirectory() as folder:
        ingot.Engine.build(onnx.parser.parse_model(SMALL)).save(engine := Path(folder) / "small.engine")
        start = time.perf_counter()
        with serving(PROGRAM, engine) as served:
            print(f"It was ready in {time.perf_counter() - start:.2f} s.")
            print_heading(
                "A small request's median, in ms", "Protocol", "Doing nothing", "Served", "Added", "Served, p99"
            )
            protocols = {"HTTP": tritonclient.http, "gRPC": tritonclient.grpc}
            for name, *pair in zip(protocols, idle_ports, (served.http_port, served.grpc_port), strict=True):
                calls = [triton_call(protocols[name], port) for port in pair]
                times = np.array([[milliseconds_of(call) for call in calls] for _ in range(3000)])[500:]
                (nothing, ours), slow = np.median(times, axis=0), np.percentile(times[:, 1], 99)
                print_row(name, *(f"{each:.2f}" for each in (nothing, ours, ours - nothing, slow)))
    idle.terminate()


def time_transport(load: Path, seconds: float) -> None:
    """What a request costs the server's cores when its model does next to nothing."""
    print_heading("An image in and 1,000 scores out, with 32 clients", "Requests/s", "The server's core time, us")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(LIGHT), model := Path(folder) / "light.onnx")
        with serving(PROGRAM, model, "--device=cpu", "--threads=1") as served:
            request, before = binary_request("x", np.ones((1, 3 * 224 * 224), np.uint8)), served.counters()
            rate = apply_load(load, served.http_port, request, 32, seconds)["rate"]
            rows, _, busy, _ = served.counters() - before
    print_row(f"{rate:,.0f}", f"{1e6 * busy / rows:.0f}")


def bare_rate(contexts: list[ingot.Context], inputs: dict[str, np.ndarray], seconds: float) -> float:
    """Each context has a thread that runs it over and over."""
    start = time.perf_counter() + WARM_UP_S

    def count_runs(context: ingot.Context) -> int:
        count = 0
        while time.perf_counter() < start + seconds:
            context.run(inputs)
            count += start <= time.perf_counter() < start + seconds
        return count

    with ThreadPoolExecutor(len(contexts)) as pool:
        return sum(pool.map(count_runs, contexts)) / seconds


def compare_rates(file: Path, load: Path, seconds: float, flags: list[str]) -> None:
    engine = ingot.Engine.load(file)
    name, dtype, shape = engine.inputs[0]
    image = np.random.default_rng(0).uniform(0, 255, (1, *shape[1:])).astype(dtype)
    print_heading("One row a request", "Clients", "Bare, rows/s", "Served, rows/s", "Of bare", "p50, ms", "p99, ms")
    with serving(PROGRAM, file, *flags) as served:
        for clients in CLIENTS:
            contexts = [engine.context() for _ in range(clients)]
            for context in contexts:
                context.run({name: image})
            bare, loads = [], []
            for _ in range(ROUNDS):
                bare.append(bare_rate(contexts, {name: image}, seconds))
                loads.append(apply_load(load, served.http_port, binary_request(name, image), clients, seconds))
            rate, p50, p99 = (statistics.mean(each[key] for each in loads) for key in ("rate", "p50", "p99"))
            own = statistics.mean(bare)
            print_row(str(clients), f"{own:.1f}", f"{rate:.1f}", f"{rate / own:.0%}", f"{p50:.0f}", f"{p99:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", type=Path, nargs="?", help="with one input, whose only dynamic size is the batch")
    parser.add_argument("--load", type=Path, default=ROOT / "build/bin/ingot-load", help="from ./dev build ingot-load")
    parser.add_argument("--seconds", type=float, default=5, help=f"for each of a figure's {ROUNDS} rounds")
    options, serve_flags = parser.parse_known_args()
    time_small_requests()
    time_transport(options.load, options.seconds)
    if options.engine:
        compare_rates(options.engine, options.load, options.seconds, serve_flags)


if __name__ == "__main__":
    main()
