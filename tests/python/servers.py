"""Starts ingot-serve on a free port of this machine, and talks to it."""

import http.client
import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from small_models import WEIGHTS, rows

COMMAND = Path(sys.executable).with_name("ingot-serve")


class Server:
    def __init__(self, port, process):
        self.port, self.process = port, process

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, path, body=None, headers=None):
        """Returns the status and the body."""
        with closing(self.connection()) as connection:
            payload = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, payload, headers or {})
            response = connection.getresponse()
            return response.status, response.read()

    def infer(self, name, *tensors):
        """Returns the status, and the first output's values or else the error."""
        status, body = self.send(f"/v2/models/{name}/infer", {"inputs": tensors})
        return status, json.loads(body)["outputs"][0]["data"] if status == 200 else body.decode()


def tensor(name, array):
    datatype = {"float32": "FP32", "int64": "INT64"}[array.dtype.name]
    return {"name": name, "datatype": datatype, "shape": array.shape, "data": array.ravel().tolist()}


def eventually(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def check_drain(server, stop):
    """Stops a server of "dense" that holds more half-sent requests than its replicas take, so that some are queued."""
    bodies = [json.dumps({"inputs": [tensor("x", rows(1, seed))]}).encode() for seed in range(8)]
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(server.connection())) for _ in bodies]
        for client, body in zip(clients, bodies, strict=True):
            client.request("POST", "/v2/models/dense/infer", body[:9], {"Content-Length": len(body)})
        assert server.send("/v2/health/ready")[0] == 200
        stop(server)
        assert next(line for line in server.process.stdout if line.startswith("Stopping")).split()[-1] == "8"
        server.process.send_signal(signal.SIGTERM)  # Supervisors repeat it.
        status, error = server.infer("dense", tensor("x", rows(1)))
        assert status == 503 and "stopping" in error
        assert server.send("/v2/health/ready")[0] == 503
        for client, body in zip(clients, bodies, strict=True):
            client.send(body[9:])
        for seed, client in enumerate(clients):
            assert json.load(client.getresponse())["outputs"][0]["data"] == (rows(1, seed) @ WEIGHTS).ravel().tolist()
    assert server.process.wait(60) == 0


@contextmanager
def serving(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [COMMAND, f"--port={port}", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            url = next(line for line in process.stdout if line.startswith("Serving")).split()[1]
            yield Server(urlsplit(url).port, process)
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate(timeout=60)
    assert process.returncode == 0
