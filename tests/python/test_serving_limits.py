"""A server that is exposed: who may use it, what bounds it, and how it stops."""

import gzip
import json
import os
import queue
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import grpc
import numpy as np
import psutil
import pytest
import trustme
from tritonclient.utils import InferenceServerException

from servers import (
    PROTOCOLS,
    UNAVAILABLE,
    Client,
    check_drain,
    complaint,
    eventually,
    is_dense,
    serving,
    steady_load,
    tensor,
)
from small_models import DENSE, SLOW, rows, saved

INFER = "/v2/models/dense/infer"
FOR_EVER = np.array(2**62)
# Its requests are large, so that any that were kept would show.
HEAVY = SLOW.replace(
    "(int64 trips) => (float y) <float x = {1}> {",
    "(int64 trips, float[N] load) => (float y) { x = ReduceMax<keepdims = 0>(load)",
)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {
        name: saved(graph, folder / f"{name}.onnx")
        for name, graph in {"dense": DENSE, "slow": SLOW, "heavy": HEAVY}.items()
    }


@pytest.fixture(scope="module")
def server(models):
    with serving(
        models["dense"], models["slow"], "--max-request-mb=1", "--max-buffers-mb=4", "--replicas=1"
    ) as started:
        yield started


def test_tls_and_tokens(models, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    identity = authority.issue_cert("localhost")
    identity.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    identity.private_key_pem.write_to_path(tmp_path / "key.pem")
    (tmp_path / "tokens").write_bytes("\ufeff# Old, then new\r\nfirst \r\n\r\nsecond".encode())
    flags = [f"--tls-cert={tmp_path}/cert.pem", f"--tls-key={tmp_path}/key.pem", f"--token-file={tmp_path}/tokens"]
    trusting = {
        "http": {
            "ssl_context_factory": ssl.create_default_context,
            "ssl_options": {"ca_certs": tmp_path / "authority.pem"},
        },
        "grpc": {"root_certificates": tmp_path / "authority.pem"},
    }
    with serving(models["dense"], *flags) as server:
        for protocol, options in trusting.items():
            with Client(server, protocol, "localhost", ssl=True, **options) as client:
                assert client.triton.is_server_ready()
                for token in "Bearer first", "bearer second":
                    assert is_dense(
                        client.infer("dense", {"x": rows(99_999)}, headers={"authorization": token}), rows(99_999)
                    )
                for token in "", "Bearer ", "Bearer firs", "Bearer # Old, then new", "Basic first":
                    with pytest.raises(InferenceServerException, match=r"401|UNAUTHENTICATED"):
                        client.infer("dense", {"x": rows(1)}, headers={"authorization": token})
                with pytest.raises(InferenceServerException, match="Bearer TOKEN"):
                    client.triton.get_model_repository_index()
        with pytest.raises(OSError):
            server.send("/v2/health/live")
    authority.issue_cert("localhost").private_key_pem.write_to_path(tmp_path / "key.pem")
    assert "its own key" in complaint(models["dense"], *flags)


@pytest.mark.parametrize(
    ("contents", "words"), [(b"# None\n", "no token"), (b"Bearer abc", "alone"), ("abc".encode("utf-16"), "UTF-8")]
)
def test_a_doubtful_token_file_stops_the_server(models, tmp_path, contents, words):
    (tmp_path / "tokens").write_bytes(contents)
    assert words in complaint(models["dense"], f"--token-file={tmp_path}/tokens")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_shared_memory_needs_its_flag(server, protocol):
    with Client(server, protocol) as client, pytest.raises(InferenceServerException, match="--allow-shared-memory"):
        client.triton.register_system_shared_memory("region", "/absent", 8)


def test_sizes_are_bounded(server):
    assert server.send(INFER, bytes(1_000_001))[0] == 413
    assert server.send(INFER, iter([bytes(600_000)] * 2))[0] == 413
    assert server.send(INFER, gzip.compress(bytes(50_000_000)), {"Content-Encoding": "gzip"})[0] == 413
    assert server.send(INFER, b"[" + b"0," * 400_000 + b"0]")[0] == 413
    assert server.send(INFER, b"", {"Content-Length": 2**62})[0] == 413
    assert server.send("/v2", None, {"Padding": "x" * 20_000})[0] == 431
    with Client(server, "grpc") as client:
        for options in {}, {"compression_algorithm": "gzip"}:
            with pytest.raises(InferenceServerException, match="RESOURCE_EXHAUSTED"):
                client.infer("dense", {"x": np.zeros((200_000, 2), np.float32)}, **options)
        assert is_dense(client.infer("dense", {"x": rows(100_000)}), rows(100_000))


def test_the_memory_of_all_requests_is_bounded(server):
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(closing(server.connection())).request("POST", INFER, b"{", {"Content-Length": 999_999})
        eventually(lambda: server.metric("ingot_buffer_bytes") > 2_999_000)
        status, body = server.send(INFER, bytes(999_999))
        assert status == 503 and b"--max-buffers-mb" in body
    eventually(lambda: server.metric("ingot_buffer_bytes") == 0)


def test_connections_are_bounded(models):
    with serving(models["dense"], "--max-connections=2") as server:
        with ExitStack() as stack:
            for _ in range(2):
                stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            status, body = server.send("/v2")
            assert status == 503 and b"--max-connections" in body
        eventually(lambda: server.send("/v2")[0] == 200)


def test_slow_clients_are_dropped(models):
    head = f"POST {INFER} HTTP/1.1\r\nContent-Length: 99999\r\n".encode()
    with serving(models["dense"], "--client-timeout-seconds=0.3") as server:
        for start in head + b"Padding: ", head + b"\r\n":
            with socket.create_connection(("127.0.0.1", server.port)) as client, pytest.raises(ConnectionError):
                client.sendall(start)
                for _ in range(5000):  # A byte now and then does not keep it open.
                    client.sendall(b"x")
                    time.sleep(0.02)
        with socket.create_connection(("127.0.0.1", server.port), timeout=120) as client:
            assert client.recv(1) == b""
        with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
            messages = queue.Queue()
            call = channel.stream_unary("/inference.GRPCInferenceService/ModelInfer").future(iter(messages.get, None))
            assert call.exception(timeout=120).code() == grpc.StatusCode.CANCELLED
            messages.put(None)


def test_a_call_that_is_cancelled_stops_running_and_one_that_waited_too_long_never_runs(server):
    with Client(server, "grpc") as client, ThreadPoolExecutor(1) as pool:
        before = server.statistics("slow")["execution_count"]
        endless = client.triton.async_infer("slow", client.inputs({"trips": FOR_EVER}), lambda **_: None)
        eventually(lambda: server.metric("ingot_buffer_bytes") > 0)
        request = {"inputs": [tensor("trips", np.array(1))], "parameters": {"timeout": 1}}
        hasty = pool.submit(server.send, "/v2/models/slow/infer", request)
        eventually(lambda: hasty.done() or server.metric("nv_inference_pending_request_count") > 0)
        endless.cancel()
        assert hasty.result()[0] == 503 and b"timeout" in hasty.result()[1]
    assert server.infer("slow", tensor("trips", np.array(0))) == (200, [1])
    assert server.statistics("slow")["execution_count"] == before + 1


def test_at_twice_the_load_that_it_holds_all_are_answered_or_refused_and_memory_stays_flat(models):
    def ask(client, seed):
        load = np.full(64_000, seed % 2, np.float32)
        expected = 0.7390851  # The cosine's fixed point.
        return bool(
            abs(client.infer("heavy", {"trips": np.array(10_000), "load": load}).as_numpy("y") - expected) < 1e-5
        )

    held = 1 + 7
    with (
        serving(models["heavy"], "--replicas=1", "--max-queue=7") as server,
        steady_load(server, ask, 2 * held) as wait_for,
    ):
        memory = psutil.Process(server.process.pid).memory_info
        wait_for(500)
        before = memory().rss
        results = wait_for(2000)  # They carry 512 MB.
        grown = memory().rss - before
    print(f"{results.count(True)} of {len(results)} were answered, and {before / 1e6} MB grew by {grown / 1e6}")
    assert grown < 32e6
    assert {True} < {*results} <= {True, *UNAVAILABLE}


def press_ctrl_c(server):
    os.killpg(server.process.pid, signal.SIGINT)


@pytest.mark.parametrize("stop", [lambda server: server.process.terminate(), press_ctrl_c], ids=["term", "ctrl-c"])
def test_accepted_requests_are_answered_and_new_ones_refused(stop, models, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path))
    with serving(models["dense"], "--client-timeout-seconds=600") as server:
        check_drain(server, stop)
    assert list(home.iterdir()) == []


def test_requests_that_are_queued_by_either_protocol_are_answered_after_sigterm(models):
    def ask(protocol):
        with Client(server, protocol) as client:
            return client.infer("slow", {"trips": np.array(0)}).as_numpy("y")

    with (
        serving(models["slow"], "--replicas=1") as server,
        Client(server, "grpc") as blocker,
        ThreadPoolExecutor(8) as pool,
    ):
        inputs = blocker.inputs({"trips": FOR_EVER})
        endless = [blocker.triton.async_infer("slow", inputs, lambda **_: None) for _ in range(2)]
        eventually(lambda: server.metric("nv_inference_pending_request_count") > 0)  # So one is ahead of all others.
        answers = pool.map(ask, [*PROTOCOLS] * 4)
        eventually(lambda: server.metric("ingot_requests_held") == 10)
        server.process.terminate()
        assert server.wait_for_line("Stopping").split()[-1] == "10"
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*stopping"):
            ask("grpc")
        for call in endless:
            call.cancel()
        assert list(answers) == [1] * 8
        assert server.process.wait(120) == 0


def test_a_drain_that_does_not_end_is_a_failure(models):
    with serving(models["slow"], "--drain-seconds=0.1", status=1) as server, closing(server.connection()) as client:
        client.request("POST", "/v2/models/slow/infer", json.dumps({"inputs": [tensor("trips", FOR_EVER)]}))
        eventually(lambda: server.metric("ingot_requests_held") == 1)
