"""Starts ingot-serve on a free port of this machine, and talks to it."""

import http.client
import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

COMMAND = Path(sys.executable).with_name("ingot-serve")


class Server:
    def __init__(self, port, process):
        self.port, self.process = port, process

    def send(self, path, body=None, headers=None):
        """Returns the status and the body."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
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


@contextmanager
def serving(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([COMMAND, f"--port={port}", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stdout if line.startswith("Serving")).split()[1]
            yield Server(urlsplit(url).port, process)
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate(timeout=60)
    assert process.returncode == 0
