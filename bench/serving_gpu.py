"""Serves ResNet-50 on a GPU with one UINT8 image a request, and checks its answers against PyTorch's under load.

It needs PyTorch, timm, onnx, grpcio and a `./dev bundle --tests`, but no wheel. The clients share the machine's cores.
"""

import argparse
import json
import multiprocessing
import re
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from harness import print_heading, print_row
from served import ROUTE, Served, apply_load, binary_request, serving

IMAGES, CLASSES, MOST_ROWS = 16, 1000, 32
ERROR_LIMIT = 3e-2
GRPC_PROCESSES, GRPC_CALLS_EACH = 6, 16


def export_resnet(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """With seeded weights, and statistics that fit its images, so that each gets scores of its own. Returns both."""
    import timm
    import torch

    class Scaled(torch.nn.Sequential):
        def forward(self, image: torch.Tensor) -> torch.Tensor:
            return super().forward(image.float() * (1 / 255))

    torch.manual_seed(0)
    network = Scaled(timm.create_model("resnet50", zero_init_last=False))
    images = torch.nn.functional.interpolate(255 * torch.rand(IMAGES, 3, 4, 4), size=224, mode="bilinear").byte()
    with torch.no_grad():
        for name, layer in network.named_modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
                layer.weight.fill_(0.2 if name.endswith("bn3") else 1)
        network.train()(images)
        scores = network.eval()(images)
    names = {
        "input_names": ["image"],
        "output_names": ["scores"],
        "dynamic_axes": {"image": {0: "N"}, "scores": {0: "N"}},
    }
    torch.onnx.export(network, (images[:1],), file, dynamo=False, opset_version=17, **names)
    return images.numpy(), scores.numpy()


def field(number: int, contents: bytes) -> bytes:
    """Of a protobuf message."""
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def grpc_request(image: np.ndarray) -> bytes:
    tensor = field(1, b"image") + field(2, b"UINT8") + field(3, b"".join(map(varint, image.shape)))
    return field(1, b"model") + field(5, tensor) + field(7, image.tobytes())


def grpc_method(port: int) -> Any:
    return grpc.insecure_channel(f"127.0.0.1:{port}").unary_unary("/inference.GRPCInferenceService/ModelInfer")


def grpc_rate(port: int, request: bytes, seconds: float) -> float:
    method, count = grpc_method(port), 0
    calls = deque(method.future(request) for _ in range(GRPC_CALLS_EACH))
    start = time.perf_counter() + 1
    while (now := time.perf_counter()) < start + seconds:
        calls.popleft().result()
        calls.append(method.future(request))
        count += now >= start
    return count / seconds


def worst_error(served: Served, images: np.ndarray, expected: np.ndarray) -> float:
    """Over both protocols, whose answers both end in the scores."""
    method, errors = grpc_method(served.grpc_port), []
    for image, scores in zip(images[:, None], expected, strict=True):
        for answer in served.send(ROUTE, *binary_request("image", image)), method(grpc_request(image)):
            errors.append(
                np.linalg.norm(np.frombuffer(answer[-4 * CLASSES :], np.float32) - scores) / np.linalg.norm(scores)
            )
    return float(np.max(errors))


def report(title: str, served: Served, load: Callable[[], dict[str, float]], check: Callable[[], float]) -> None:
    before = served.counters()
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        time.sleep(0.5)
        error, figures = check(), loading.result()
    rows, runs, busy, seconds = served.counters() - before
    latencies = (f"{figures[key]:.2f}" if key in figures else "" for key in ("p50", "p99", "cores"))
    print_row(
        title, f"{figures['rate']:,.0f}", *latencies, f"{busy / seconds:.1f}", f"{rows / runs:.1f}", f"{error:.1e}"
    )
    if not error < ERROR_LIMIT or figures.get("refused"):
        raise SystemExit("an answer was wrong, or a request was refused")


def measure(served: Served, load: Path, images: np.ndarray, expected: np.ndarray, seconds: float) -> None:
    def over_http(request: Any, clients: int) -> Callable[[], dict[str, float]]:
        return lambda: apply_load(load, served.http_port, request, clients, seconds)

    def over_grpc() -> dict[str, float]:
        with ProcessPoolExecutor(GRPC_PROCESSES, multiprocessing.get_context("spawn")) as pool:
            arguments = served.grpc_port, grpc_request(images[:1]), seconds
            return {
                "rate": sum(
                    each.result() for each in [pool.submit(grpc_rate, *arguments) for _ in range(GRPC_PROCESSES)]
                )
            }

    with closing(SharedMemory(create=True, size=images[0].nbytes)) as memory:
        np.ndarray(images[0].shape, np.uint8, memory.buf)[:] = images[0]
        region = json.dumps({"key": memory.name, "byte_size": memory.size}).encode()
        served.send("/v2/systemsharedmemory/region/image/register", {}, region)
        memory.unlink()
    loads = {
        f"HTTP, {count} clients": over_http(binary_request("image", images[:1]), count) for count in (1, 8, 32, 128)
    }
    loads["HTTP and shared memory, 128 clients"] = over_http(binary_request("image", images[:1], "image"), 128)
    loads[f"gRPC from Python, {GRPC_PROCESSES * GRPC_CALLS_EACH} calls at once"] = over_grpc
    columns = "Requests/s", "p50, ms", "p99, ms", "Clients' cores", "Server's cores", "Rows a run", "Error"
    print_heading("ResNet-50 in FP16", "Load", *columns)
    for title, apply in loads.items():
        report(title, served, apply, lambda: worst_error(served, images, expected))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bin", type=Path, help="the folder that has ingotexec, ingot-serve and ingot-load")
    parser.add_argument("--seconds", type=float, default=3, help="for each row")
    options, serve_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        model, engine = Path(folder) / "resnet50.onnx", Path(folder) / "resnet50.engine"
        images, expected = export_resnet(model)
        nearest = min(np.linalg.norm(a - b) / np.linalg.norm(a) for a in expected for b in expected if (a != b).any())
        print(f"Another image's scores would be an error of at least {nearest:.1e}.", flush=True)
        shapes = (
            f"--{end}Shapes=image:{rows}x3x224x224"
            for end, rows in {"min": 1, "opt": MOST_ROWS, "max": MOST_ROWS}.items()
        )
        build = [
            options.bin / "ingotexec",
            f"--onnx={model}",
            f"--saveEngine={engine}",
            "--fp16",
            "--duration=1",
            *shapes,
        ]
        batches = re.findall(r"Throughput: ([\d.]+)", subprocess.check_output(build, text=True))[0]
        print(f"The bare engine runs {MOST_ROWS * float(batches):,.0f} images/s in batches of {MOST_ROWS}.", flush=True)
        start = time.perf_counter()
        with serving(options.bin / "ingot-serve", engine, "--allow-shared-memory", *serve_flags) as served:
            print(f"The server was ready in {time.perf_counter() - start:.2f} s.", flush=True)
            measure(served, options.bin / "ingot-load", images, expected, options.seconds)


if __name__ == "__main__":
    main()
