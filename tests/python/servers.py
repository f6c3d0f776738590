"""Starts ingot-serve on free ports of this machine, and talks to it."""

import http.client
import json
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from small_models import WEIGHTS, rows

COMMAND = Path(sys.executable).with_name("ingot-serve")
PROTOCOLS = {"http": tritonclient.http, "grpc": tritonclient.grpc}
UNAVAILABLE = {"503", "StatusCode.UNAVAILABLE"}


class Server:
    def __init__(self, port, grpc_port, process=None):
        self.port, self.grpc_port, self.process = port, grpc_port, process

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def send(self, path, body=None, headers=None):
        """Returns the status and the body."""
        with closing(self.connection()) as connection:
            payload = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request("GET" if body is None else "POST", path, payload, headers or {})
            response = connection.getresponse()
            return response.status, response.read()

    def infer(self, name, *tensors):
        """Returns the status, and the first output's values or else the error."""
        status, body = self.send(f"/v2/models/{name}/infer", {"inputs": tensors})
        return status, json.loads(body)["outputs"][0]["data"] if status == 200 else json.loads(body)["error"]

    def statistics(self, name):
        return json.loads(self.send(f"/v2/models/{name}/stats")[1])["model_stats"][0]

    def metric(self, name):
        """Summed over the models."""
        return sum(map(float, re.findall(rf"^{name}\b.* (\S+)$", self.send("/metrics")[1].decode(), re.MULTILINE)))

    def wait_for_line(self, start):
        return next(line for line in self.process.stdout if line.startswith(start))

    def reload(self):
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_line("Reloaded")


class Client:
    """Triton's client for either protocol, which takes arrays."""

    def __init__(self, server, protocol, host="127.0.0.1", **options):
        self.module, self.is_http = PROTOCOLS[protocol], protocol == "http"
        self.triton = self.module.InferenceServerClient(
            f"{host}:{server.port if self.is_http else server.grpc_port}", **options
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.triton.close()

    def inputs(self, arrays):
        return [
            self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for name, array in arrays.items()
        ]

    def infer(self, model, arrays, **options):
        return self.triton.infer(model, self.inputs(arrays), **options)

    def ask(self, method, *arguments):
        """The answer as JSON."""
        return getattr(self.triton, method)(*arguments, **({} if self.is_http else {"as_json": True}))


def tensor(name, array):
    datatype = np_to_triton_dtype(array.dtype)
    return {"name": name, "datatype": datatype, "shape": array.shape, "data": array.ravel().tolist()}


def eventually(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@contextmanager
def steady_load(server, ask, clients=4):
    """Clients of both protocols call ask(client, seed) over and over. Yields a function that waits for more results."""
    results, stop = [], threading.Event()

    def keep_asking(seed):
        with Client(server, [*PROTOCOLS][seed % 2]) as client:
            while not stop.is_set():
                try:
                    results.append(ask(client, seed := seed + clients))
                except InferenceServerException as error:
                    results.append(error.status())

    def wait_for(count):
        start = len(results)
        eventually(lambda: len(results) >= start + count or any(each.done() for each in running))
        return results

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(keep_asking, seed) for seed in range(clients)]
        try:
            yield wait_for
        finally:
            stop.set()
        for each in running:
            each.result()


def check_drain(server, stop):
    """Stops a server of "dense" that holds half-sent requests."""
    bodies = [json.dumps({"inputs": [tensor("x", rows(1, seed))]}).encode() for seed in range(8)]
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(server.connection())) for _ in bodies]
        for client, body in zip(clients, bodies, strict=True):
            client.request("POST", "/v2/models/dense/infer", body[:9], {"Content-Length": len(body)})
        eventually(lambda: server.metric("ingot_requests_held") == len(bodies))
        stop(server)
        eventually(lambda: server.send("/v2/health/ready")[0] == 400)
        server.process.send_signal(signal.SIGTERM)  # Supervisors repeat it.
        status, error = server.infer("dense", tensor("x", rows(1)))
        assert status == 503 and "stopping" in error
        assert server.send("/v2/health/live")[0] == 200
        for client, body in zip(clients, bodies, strict=True):
            client.send(body[9:])
        for seed, client in enumerate(clients):
            assert json.load(client.getresponse())["outputs"][0]["data"] == (rows(1, seed) @ WEIGHTS).ravel().tolist()
    assert server.process.wait(120) == 0


@contextmanager
def serving(*arguments, status=0):
    command = [COMMAND, "--port=0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Listening"))
            yield Server(*map(int, re.findall(r":(\d+)\b", line)), process)
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.communicate(timeout=120)
            finally:
                process.kill()
    assert process.returncode == status


def complaint(*arguments):
    """What a server says when it will not start."""
    done = subprocess.run([COMMAND, "--port=0", *arguments], capture_output=True, text=True, timeout=240)
    assert done.returncode > 0 and "Traceback" not in done.stderr
    return done.stderr


def is_dense(result, x, scale=1):
    return np.array_equal(result.as_numpy("y"), scale * x @ WEIGHTS)
