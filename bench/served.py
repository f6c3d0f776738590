"""What the benchmarks of ingot-serve share: starting it, and loading it with ingot-load."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

DATATYPES = {"float32": "FP32", "uint8": "UINT8"}
ROUTE = "/v2/models/model/infer"


@dataclass(frozen=True)
class Served:
    pid: int
    http_port: int
    grpc_port: int

    def send(self, path: str, headers: dict[str, str], body: bytes) -> bytes:
        with closing(http.client.HTTPConnection("127.0.0.1", self.http_port)) as connection:
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            raise RuntimeError(answer.decode())
        return answer

    def counters(self) -> np.ndarray:
        """Rows, runs, the server's seconds on cores, and the time."""
        statistics = json.loads(self.send("/v2/models/model/stats", {}, b""))["model_stats"][0]
        ticks = sum(map(int, Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]))
        seconds = ticks / os.sysconf("SC_CLK_TCK")
        return np.array([statistics["inference_count"], statistics["execution_count"], seconds, time.perf_counter()])


@contextmanager
def serving(program: Path, model: Path, *flags: str) -> Iterator[Served]:
    command = [str(program), f"model={model}", "--port=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next((line for line in server.stdout or [] if line.startswith("Listening")), None)
            if line is None:
                raise SystemExit("ingot-serve did not start")
            yield Served(server.pid, *map(int, re.findall(r":(\d+)\b", line)))
        finally:
            server.terminate()


def binary_request(name: str, array: np.ndarray, region: str | None = None) -> tuple[dict[str, str], bytes]:
    """Its headers and its body. With a region, the array is to be found there."""
    shared = {"shared_memory_region": region, "shared_memory_byte_size": array.nbytes}
    parameters = shared if region else {"binary_data_size": array.nbytes}
    tensor = {"name": name, "datatype": DATATYPES[array.dtype.name], "shape": array.shape, "parameters": parameters}
    text = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    body = text + (b"" if region else array.tobytes())
    return {
        "Host": "localhost",
        "Inference-Header-Content-Length": str(len(text)),
        "Content-Length": str(len(body)),
    }, body


def apply_load(program: Path, port: int, request: tuple[dict[str, str], bytes], clients: int, seconds: float) -> Any:
    """The figures that ingot-load prints."""
    headers, body = request
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(f"POST {ROUTE} HTTP/1.1\r\n{head}\r\n".encode() + body)
        return json.loads(subprocess.check_output([program, str(port), file.name, str(clients), str(seconds)]))
