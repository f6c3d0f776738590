"""One machine's ingot-serve, through Triton's own client and through plain HTTP."""

import ipaddress
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
import pytest
import tritonclient.http as triton
from huggingface_hub import hf_hub_download

import ingot
from servers import COMMAND, eventually, serving, tensor
from small_models import DENSE, WEIGHTS, rows, saved

MINILM = "Xenova/all-MiniLM-L6-v2"
SLOW = """(int64 trips) => (float y) <float x = {1}> { y = Loop(trips, "", x) <body = b (int64 i, bool go, float a)
    => (bool again, float next) { again = Identity(go) next = Cos(a) }> }"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    models = [f"minilm={hf_hub_download(MINILM, 'onnx/model.onnx')}", saved(DENSE, folder / "dense.onnx")]
    limits = ["--max-batch=4", "--max-queue=8", "--max-request-mb=1", "--replicas=1"]
    with serving(*models, saved(SLOW, folder / "slow.onnx"), *limits) as started:
        yield started


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=4) as opened:
        yield opened


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("dense", "1")
    assert not client.is_model_ready("absent") and not client.is_model_ready("dense", "2")
    assert client.get_server_metadata()["name"] == "ingot"
    assert client.get_model_metadata("dense")["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}]
    assert client.get_model_config("dense")["output"][1]["data_type"] == "TYPE_INT64"
    assert sorted(each["name"] for each in client.get_model_repository_index()) == ["dense", "minilm", "slow"]


@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client_gets_onnx_runtimes_embeddings(client, binary):
    vocabulary = json.loads(Path(hf_hub_download(MINILM, "tokenizer.json")).read_text())["model"]["vocab"]
    oracle = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx"))
    pending = []
    for sentence in ("the cat sat down", "a dog ran off", "prices rose again today", "iron is in a hot furnace"):
        ids = np.array([[vocabulary[word] for word in f"[CLS] {sentence} [SEP]".split()]])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        inputs = [
            triton.InferInput(name, ids.shape, "INT64").set_data_from_numpy(feeds[name], binary) for name in feeds
        ]
        outputs = [triton.InferRequestedOutput("last_hidden_state", binary)]
        pending.append((sentence, feeds, client.async_infer("minilm", inputs, outputs=outputs, request_id=sentence)))
    for sentence, feeds, request in pending:
        result = request.get_result()
        assert result.get_response()["id"] == sentence
        np.testing.assert_allclose(result.as_numpy("last_hidden_state"), oracle.run(None, feeds)[0], atol=1e-2)


def test_a_transformer_with_masks_may_share_batches():
    assert ingot.Engine.build(hf_hub_download(MINILM, "onnx/model.onnx"), effort=0).rows_are_independent


def test_a_bad_request_is_told_why_and_fails_no_other(server):
    def send(seed):
        return server.infer("dense", tensor("x", rows(1, seed) if seed % 3 else np.ones((1, 5), np.float32)))

    with ThreadPoolExecutor(6) as pool:
        for seed, (status, result) in enumerate(pool.map(send, range(60))):
            if seed % 3:
                assert (status, result) == (200, (rows(1, seed) @ WEIGHTS).ravel().tolist())
            else:
                assert status == 400 and "[1, 5]" in json.loads(result)["error"]


def test_other_refusals(server):
    assert server.send("/v2/models/dense/infer", bytes(1_000_001))[0] == 413
    assert server.send("/v2/models/dense/infer", iter([bytes(600_000)] * 2))[0] == 413
    assert server.send("/v2/models/dense/infer", b"{}", {"Content-Encoding": "gzip"})[0] == 415
    assert server.send("/v2/repository/models/other/load", {})[0] == 400
    status, body = server.send("/v2/models/absent/infer", {})
    assert status == 404 and b"dense" in body


def test_a_full_queue_answers_503_and_recovers(server):
    def send(trips):
        return server.infer("slow", tensor("trips", np.array(trips)))

    with ThreadPoolExecutor(60) as pool:
        assert {status for status, _ in pool.map(send, [100_000] * 60)} == {200, 503}
    assert send(0) == (200, [1])


def test_metrics_count_requests(server):
    assert server.infer("dense", tensor("x", rows(1)))[0] == 200
    counter = b"ray_serve_num_http_requests_total{"
    eventually(lambda: any(counter in line and b"dense" in line for line in server.send("/metrics")[1].splitlines()))


def test_nothing_listens_beyond_loopback(server):
    children = psutil.Process(server.process.pid).children(recursive=True)
    sockets = [
        (child.name(), each) for child in children for each in child.net_connections() if each.status == "LISTEN"
    ]
    assert server.port in [each.laddr.port for _, each in sockets]
    hosts = {(name, ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:"))) for name, each in sockets}
    assert [(name, host) for name, host in hosts if not host.is_loopback] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["absent.engine"], "No such file"), (["a/m.onnx", "b/m.onnx"], "NAME=FILE"), (["m", "--replicas=3:2"], "1:8")],
)
def test_mistakes_are_explained_before_ray_starts(arguments, words):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode != 0 and words in done.stderr and "Traceback" not in done.stderr


def test_version():
    assert subprocess.check_output([COMMAND, "--version"], text=True) == f"ingot-serve {ingot.__version__}\n"
