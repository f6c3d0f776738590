"""The protocol, through Triton's own clients and through plain HTTP."""

import gzip
import json
import queue
import socket
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import grpc
import ml_dtypes
import numpy as np
import onnxruntime
import psutil
import pytest
from huggingface_hub import hf_hub_download
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

import ingot
from servers import COMMAND, PROTOCOLS, Client, complaint, is_dense, serving, tensor
from small_models import DENSE, LOOKUP, POSITIVES, RUNNING_SUM, WEIGHTS, model, rows, saved

MINILM = "Xenova/all-MiniLM-L6-v2"
INFER = "/v2/models/dense/infer"
JSON_LENGTH = "Inference-Header-Content-Length"
TYPES = {
    **{"bool": bool, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64},
    **{name: np.dtype(name).type for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
}
ECHO = "({}) => ({}) {{ {} }}".format(
    ", ".join(f"{name}[N] x_{name}" for name in TYPES),
    ", ".join(f"{name}[N] y_{name}" for name in TYPES),
    " ".join(f"y_{name} = Identity(x_{name})" for name in TYPES),
)
SAME = "(float[N, M] x) => (float[N, M] y) { y = Identity(x) }"
X = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
AS_BYTES = {"name": "x", "datatype": "FP32", "shape": [1, 2], "parameters": {"binary_data_size": 8}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    graphs = {"dense": DENSE, "echo": ECHO, "positives": POSITIVES, "same": SAME}
    models = [saved(graph, folder / f"{name}.onnx") for name, graph in graphs.items()]
    with serving(f"minilm={hf_hub_download(MINILM, 'onnx/model.onnx')}", *models, "--allow-shared-memory") as started:
        yield started


@pytest.fixture(params=PROTOCOLS)
def client(server, request):
    with Client(server, request.param) as opened:
        yield opened


def test_health_and_metadata(client):
    triton = client.triton
    assert triton.is_server_live() and triton.is_server_ready() and triton.is_model_ready("dense", "1")
    assert not triton.is_model_ready("absent") and not triton.is_model_ready("dense", "2")
    assert {"classification", "system_shared_memory"} < {*client.ask("get_server_metadata")["extensions"]}
    shape = [-1, 2] if client.is_http else ["-1", "2"]
    assert client.ask("get_model_metadata", "dense")["inputs"] == [{"name": "x", "datatype": "FP32", "shape": shape}]
    config, index = client.ask("get_model_config", "dense"), client.ask("get_model_repository_index")
    assert (config if client.is_http else config["config"])["output"][1]["data_type"] == "TYPE_INT64"
    assert [each["name"] for each in (index if client.is_http else index["models"])][:3] == ["dense", "echo", "minilm"]


def test_tritons_client_gets_onnx_runtimes_embeddings(client):
    vocabulary = json.loads(Path(hf_hub_download(MINILM, "tokenizer.json")).read_text())["model"]["vocab"]
    oracle = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx"))
    for sentence in ("the cat sat down", "iron is in a hot furnace"):
        ids = np.array([[vocabulary[word] for word in f"[CLS] {sentence} [SEP]".split()]])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        result = client.infer("minilm", feeds, request_id=f'"{sentence}"\n')
        assert (result.get_response()["id"] if client.is_http else result.get_response().id) == f'"{sentence}"\n'
        np.testing.assert_allclose(result.as_numpy("last_hidden_state"), oracle.run(None, feeds)[0], atol=1e-2)


def test_a_transformer_with_masks_may_share_batches():
    assert ingot.Engine.build(hf_hub_download(MINILM, "onnx/model.onnx"), effort=0).rows_are_independent


def extremes():
    def of(kind):
        return [np.iinfo(kind).min, 1, np.iinfo(kind).max] if issubclass(kind, np.integer) else [0, 0.1, -3]

    return {f"x_{name}": np.array(of(kind), kind) for name, kind in TYPES.items()}


def test_every_type_comes_back_as_it_went(client):
    result = client.infer("echo", extremes())
    for name, array in extremes().items():
        assert result.as_numpy(name.replace("x_", "y_")).tobytes() == array.tobytes()


def test_every_type_comes_back_in_json(server):
    body = server.send("/v2/models/echo/infer", {"inputs": [tensor(*each) for each in extremes().items()]})[1]
    for output, array in zip(json.loads(body)["outputs"], extremes().values(), strict=True):
        assert np.array(output["data"], array.dtype).tobytes() == array.tobytes()


def test_numbers_that_are_not_finite_make_valid_json(server):
    x = np.array([[np.nan, np.inf, -np.inf, 1]], np.float32)
    for data in x.tolist(), ["NaN", "Infinity", "-Infinity", 1]:
        assert server.infer("same", {**tensor("x", x), "data": data}) == (200, ["NaN", "Infinity", "-Infinity", 1])
    with Client(server, "http") as client:
        result = client.infer("same", {"x": x}, outputs=[client.module.InferRequestedOutput("y", binary_data=False)])
        np.testing.assert_array_equal(result.as_numpy("y"), x)


def test_sizes_may_be_empty_or_depend_on_the_data(client):
    for x in [1, -2, 3], [-1]:
        assert client.infer("positives", {"x": np.float32(x)}).as_numpy("y").tolist() == [
            each for each in x if each > 0
        ]


def test_only_the_outputs_that_are_asked_for_are_sent(client):
    result = client.infer("dense", {"x": rows(3)}, outputs=[client.module.InferRequestedOutput("best")])
    assert result.as_numpy("y") is None
    assert result.as_numpy("best").tolist() == (rows(3) @ WEIGHTS).argmax(1).tolist()


def test_classification_ranks_each_row(client):
    x = np.float32([[1, np.nan, 10, 4], [0.5, 0.5, -1, 0]])
    result = client.infer("same", {"x": x}, outputs=[client.module.InferRequestedOutput("y", class_count=2)])
    assert result.as_numpy("y").tolist() == [[b"10.000000:2", b"4.000000:3"], [b"0.500000:0", b"0.500000:1"]]


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(client, algorithm):
    names = (
        ["request_compression_algorithm", "response_compression_algorithm"]
        if client.is_http
        else ["compression_algorithm"]
    )
    assert is_dense(client.infer("dense", {"x": rows(50_000)}, **dict.fromkeys(names, algorithm)), rows(50_000))


@pytest.mark.parametrize(
    ("accepted", "unpack"),
    [("gzip", gzip.decompress), ("br, gzip;q=0.2, deflate;q=0.5", zlib.decompress), ("gzip;q=0", bytes)],
)
def test_an_answer_is_compressed_as_its_client_prefers(server, accepted, unpack):
    body = server.send(INFER, {"inputs": [tensor("x", rows(99))]}, {"Accept-Encoding": accepted})[1]
    assert json.loads(unpack(body))["outputs"][0]["shape"] == [99, 3]


def test_a_raw_request_takes_its_shape_from_its_size(server):
    status, body = server.send(INFER, rows(3).tobytes(), {JSON_LENGTH: "0"})
    assert status == 200 and (rows(3) @ WEIGHTS).tobytes() in body
    assert server.send(INFER, bytes(9), {JSON_LENGTH: "0"})[0] == 400
    assert b"free sizes" in server.send("/v2/models/same/infer", bytes(8), {JSON_LENGTH: "0"})[1]


def test_chunks_pipelines_and_expectations(server):
    body = json.dumps({"inputs": [tensor("x", rows(30_000))]}).encode()
    assert server.send(INFER, iter([body[:7], body[7:]])) == server.send(INFER, body)
    body = json.dumps({"inputs": [X]}).encode()
    head = f"POST {INFER} HTTP/1.1\r\nHost: here\r\nContent-Length: {len(body)}\r\n".encode()
    with socket.create_connection(("127.0.0.1", server.port)) as client, client.makefile("rb") as answers:
        client.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert b"100 Continue" in answers.readline()
        client.sendall(body + head + b"\r\n" + body + head + b"Connection: close\r\n\r\n" + body)
        assert answers.read().count(b"[-7,12,5]") == 3


@pytest.mark.parametrize(
    ("request_", "binary", "words"),
    [
        ([], b"", "JSON object"),
        ({}, b"", '"inputs" to be an array'),
        ({"inputs": []}, b"", '"x" is missing'),
        ({"inputs": [X, X]}, b"", "twice"),
        ({"inputs": [{**X, "name": "z"}]}, b"", 'inputs are ["x"]'),
        ({"inputs": [{**X, "datatype": "FP64"}]}, b"", "FP32 in the model"),
        ({"inputs": [{**X, "shape": [-1, 2]}]}, b"", "takes [-1, 2]"),
        ({"inputs": [{**X, "shape": [10**30, 2]}]}, b"", "shape"),
        ({"inputs": [{**X, "shape": [2**31 - 1, 2]}]}, b"", "too large"),
        ({"inputs": [{**X, "data": [1]}]}, b"", "1 values"),
        ({"inputs": [{**X, "data": [1, None]}]}, b"", "FP32 values"),
        ({"inputs": [{**X, "data": [[1], 2]}]}, b"", "equal size"),
        ({"inputs": [{**X, **AS_BYTES}]}, bytes(8), "exactly one"),
        ({"inputs": [AS_BYTES]}, bytes(4), "has 4 left"),
        ({"inputs": [AS_BYTES]}, bytes(12), "4 bytes at the end"),
        ({"inputs": [{**AS_BYTES, "shape": [2, 2]}]}, bytes(8), "needs 16 bytes"),
        ({"inputs": [X], "outputs": [{"name": "z"}]}, b"", "not an output"),
        ({"inputs": [X], "outputs": [{"name": "y", "parameters": {"classification": -1}}]}, b"", "at least 0"),
    ],
)
def test_a_refusal_names_the_cause(server, request_, binary, words):
    text = json.dumps(request_).encode()
    status, body = server.send(INFER, text + binary, {JSON_LENGTH: len(text)})
    assert status == 400 and words in json.loads(body)["error"]


@pytest.mark.parametrize(
    ("path", "body", "headers", "expected", "words"),
    [
        (INFER, b"[" * 9999, {}, 400, "not valid JSON"),
        (INFER, b"{}", {JSON_LENGTH: "3"}, 400, "has 2 bytes"),
        (INFER, b"{}", {"Content-Encoding": "br"}, 415, "gzip or deflate"),
        (INFER, gzip.compress(b"{}", mtime=0)[:-4], {"Content-Encoding": "gzip"}, 400, "ends too soon"),
        (INFER, b"{}", {"Content-Length": "two"}, 400, "not valid HTTP"),
        (INFER, b"", {"Transfer-Encoding": "gzip"}, 400, "chunked"),
        (INFER, None, {}, 405, "POST"),
        ("/v2/models/%ff%22/infer", {}, {}, 404, '"dense"'),
        ("/v2/models/dense/versions/2/infer", {}, {}, 404, "no version"),
        ("/v2/models/dense/generate", {}, {}, 400, "not a language model"),
        ("/v2/repository/models/dense/unload", {}, {}, 400, "explicit"),
        ("/nowhere", None, {}, 404, "no such route"),
    ],
    ids=range(12),
)
def test_other_refusals(server, path, body, headers, expected, words):
    status, answer = server.send(path, body, headers)
    assert status == expected and words in json.loads(answer)["error"]


def test_an_integer_that_does_not_fit_is_refused(server):
    inputs = [tensor(*each) for each in extremes().items()]
    next(each for each in inputs if each["datatype"] == "UINT8")["data"][0] = 256
    assert server.infer("echo", *inputs) == (400, 'the data of input "x_uint8" must be UINT8 values, but has 256')


def test_grpc_takes_typed_contents_and_refuses_what_is_damaged(server):
    request = service_pb2.ModelInferRequest(model_name="dense")
    request.inputs.add(name="x", datatype="FP32", shape=[1, 2]).contents.fp32_contents.extend([1, 2])
    whole = request.SerializeToString()
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        answer = service_pb2.ModelInferResponse.FromString(infer(whole))
        assert np.frombuffer(answer.raw_output_contents[0], np.float32).tolist() == [-7, 12, 5]
        for damaged in whole[:-1], whole + b"\x3a\x08" + bytes(8), b"\x2a\x00" * 100_000, b"\xff" * 20:
            with pytest.raises(grpc.RpcError) as raised:
                infer(damaged)
            assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


def test_a_grpc_stream_answers_in_order_and_outlives_a_bad_request(server):
    answers = queue.Queue()
    with Client(server, "grpc") as client:
        client.triton.start_stream(lambda result, error: answers.put(result or error))
        for seed in range(200):
            client.triton.async_stream_infer("dense", client.inputs({"z" if seed == 7 else "x": rows(2, seed)}))
        for seed in range(200):
            answer = answers.get(timeout=120)
            assert "not an input" in str(answer) if seed == 7 else is_dense(answer, rows(2, seed))


def test_shared_memory(client):
    def infer(input_offset=0, output_bytes=36):
        x, y = client.module.InferInput("x", [3, 2], "FP32"), client.module.InferRequestedOutput("y")
        x.set_shared_memory("region", 24, input_offset)
        y.set_shared_memory("region", output_bytes, 32)
        return client.triton.infer("dense", [x], outputs=[y, client.module.InferRequestedOutput("best")])

    with closing(SharedMemory(create=True, size=128)) as memory:
        try:
            memory.buf[8:32] = rows(3).tobytes()
            with pytest.raises(InferenceServerException, match="too few"):
                client.triton.register_system_shared_memory("region", memory.name, 128, 8)
            client.triton.register_system_shared_memory("region", memory.name, 100, 8)
            assert memory.name in str(client.ask("get_system_shared_memory_status"))
            assert infer().as_numpy("best").tolist() == (rows(3) @ WEIGHTS).argmax(1).tolist()
            assert bytes(memory.buf[40:76]) == (rows(3) @ WEIGHTS).tobytes()
            with pytest.raises(InferenceServerException, match="too few"):
                infer(input_offset=80)
            with pytest.raises(InferenceServerException, match="needs 36 bytes"):
                infer(output_bytes=35)
            Path("/dev/shm", memory.name).write_bytes(b"")
            with pytest.raises(InferenceServerException, match="shrunk"):
                infer()
        finally:
            memory.unlink()
            client.triton.unregister_system_shared_memory("region")
    with pytest.raises(InferenceServerException, match="Register it first"):
        infer()


def test_metrics_and_statistics_count_requests(server, client):
    def counted():
        families = text_string_to_metric_families(server.send("/metrics")[1].decode())
        samples = {
            each.name: each.value for family in families for each in family.samples if "dense" in each.labels.values()
        }
        rows_run = int(client.ask("get_inference_statistics", "dense")["model_stats"][0].get("inference_count", 0))
        return np.array(
            [samples["nv_inference_request_success_total"], samples["ingot_request_seconds_count"], rows_run]
        )

    before = counted()
    client.infer("dense", {"x": rows(3)})
    assert (counted() - before).tolist() == [1, 1, 3]


def test_it_is_one_process_that_has_only_its_own_sockets_on_loopback(server):
    process = psutil.Process(server.process.pid)
    assert process.children() == []
    ends = {(each.laddr.ip.removeprefix("::ffff:"), each.laddr.port) for each in process.net_connections()}
    assert ends == {("127.0.0.1", server.port), ("127.0.0.1", server.grpc_port)}


def together(server, name, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: server.infer(name, request), requests))


def test_requests_share_a_batch_only_where_that_changes_no_answer(tmp_path):
    scaled = """(float[N, 2] x) => (float[N, 2] y) <float ten = {10}> {
        sizes = Abs(x) largest = ReduceMax(sizes) scale = Max(largest, ten) y = Div(x, scale) }"""
    graphs = {"dense": DENSE, "lookup": LOOKUP, "sums": RUNNING_SUM, "scaled": scaled}
    models = [saved(graph, tmp_path / f"{name}.onnx") for name, graph in graphs.items()]
    with serving(*models, "--max-batch=6", "--batch-wait-ms=200000") as server:  # Only a full batch runs.
        answers = together(server, "dense", [tensor("x", rows(count, count)) for count in (1, 2, 3)])
        assert answers == [(200, (rows(count, count) @ WEIGHTS).ravel().tolist()) for count in (1, 2, 3)]
        assert server.statistics("dense")["execution_count"] == 1

        first, bad, last = together(server, "lookup", [tensor("ids", np.array([index, 0])) for index in (2, 9, 1)])
        assert (first, bad[0], last) == ((200, [30, 10]), 400, (200, [20, 10]))
        assert together(server, "sums", [tensor("x", np.float32([1, 2, 3]))] * 2) == [(200, [1, 3, 6])] * 2
        small, large = together(server, "scaled", [tensor("x", np.full((3, 2), each, np.float32)) for each in (5, 512)])
        assert (small, large) == ((200, [0.5] * 6), (200, [1] * 6))


def test_each_request_finds_a_profile_that_takes_it(tmp_path):
    profiles = [{"x": [(1, 2), (2, 2), (2, 2)]}, {"x": [(5, 2), (6, 2), (6, 2)]}]
    ingot.Engine.build(model(DENSE), profiles=profiles, effort=0).save(tmp_path / "dense.engine")
    with serving(tmp_path / "dense.engine", "--batch-wait-ms", "20") as server:
        *answers, refused = together(server, "dense", [tensor("x", rows(count)) for count in (1, 2, 5, 6, 2, 7)])
        assert answers == [(200, (rows(count) @ WEIGHTS).ravel().tolist()) for count in (1, 2, 5, 6, 2)]
        assert refused[0] == 400 and "[7, 2]" in refused[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.engine"], "No such file"),
        (["a/m.onnx", "b/m.onnx"], "NAME=FILE"),
        (["m", "--replicas=3:2"], "1:8"),
        (["m", "--max-bach=3"], "--max-batch"),
        (["m", "--tls-key=k"], "--tls-cert"),
        (["--model-repository=absent"], "No such file"),
        ([], "name a model"),
    ],
)
def test_mistakes_are_explained(arguments, words):
    assert words in complaint(*arguments)


def test_a_port_that_is_taken_is_named(server):
    assert f":{server.port} is in use" in complaint("m", f"--port={server.port}")
    assert f":{server.grpc_port} is in use" in complaint("m", f"--grpc-port={server.grpc_port}")


def test_version():
    assert subprocess.check_output([COMMAND, "--version"], text=True) == f"ingot-serve {ingot.__version__}\n"
