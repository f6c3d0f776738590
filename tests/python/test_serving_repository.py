"""Triton's model repositories."""

import json
import os
import shutil
import socket
import subprocess

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

import ingot
from servers import COMMAND, PROTOCOLS, Client, Server, complaint, eventually, is_dense, serving, steady_load, tensor
from small_models import DENSE, model, rows, saved

CONFIG = """# As Triton's users write them.
name: "dense"
platform: "onnxruntime_onnx"
max_batch_size: 4
input [ { name: "x", data_type: TYPE_FP32, dims: [ 1, 2 ], reshape: { shape: [ 2 ] } } ]
output [
  { name: "y" data_type: TYPE_FP32 dims: 3 label_filename: "labels.txt" },
  { name: "best" data_type: TYPE_INT64 dims: [ 1 ] reshape { shape: [ ] } }
]
version_policy: { latest { num_versions: 2 } }
instance_group [ { count: 2, kind: KIND_CPU } ]
dynamic_batching { preferred_batch_size: [ 2 ] max_queue_delay_microseconds: 200000000 }
optimization { graph { level: 1 } cuda { graphs: true } }
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
model_warmup [ { name: "zeros" inputs { key: "x" value: { data_type: TYPE_FP32 dims: 2 zero_data: true } } } ]
"""


def add_version(repository, version, name="dense"):
    """Its answers are those of the first, times its number."""
    weights = ", ".join(str(version * each) for each in (1, 2, 3, -4, 5, 1))
    saved(DENSE.replace("1, 2, 3, -4, 5, 1", weights), repository / name / ".new/model.onnx")
    (repository / name / ".new").rename(repository / name / str(version))


def index(server):
    return [
        (each["name"], each["version"], each["state"])
        for each in json.loads(server.send("/v2/repository/index", b"")[1])
    ]


def test_a_repository_is_served_as_it_stands(tmp_path):
    for version in 1, 2, 10:
        add_version(tmp_path, version)
    (tmp_path / "dense/config.pbtxt").write_bytes(("\ufeff" + CONFIG).replace("\n", "\r\n").encode())
    (tmp_path / "dense/labels.txt").write_bytes('tin\r\n"iron"\r\nétain\r\n'.encode())
    (tmp_path / 'a "plan"/3').mkdir(parents=True)
    ingot.Engine.build(model(DENSE), effort=0).save(tmp_path / 'a "plan"/3/model.plan')
    x = np.float32([[[1, 2]], [[2, 0]]])
    with serving("--model-repository", tmp_path) as server:
        assert index(server) == [('a "plan"', "3", "READY"), ("dense", "2", "READY"), ("dense", "10", "READY")]
        assert rb'model="a \"plan\""' in server.send("/metrics")[1]
        for protocol in PROTOCOLS:
            with Client(server, protocol) as client:
                assert is_dense(client.infer('a "plan"', {"x": rows(9)}), rows(9))
                assert is_dense(client.infer("dense", {"x": x}), x[:, 0], 10)
                result = client.infer("dense", {"x": x}, model_version="2")
                assert is_dense(result, x[:, 0], 2) and result.as_numpy("best").tolist() == [[1], [2]]
                result = client.infer(
                    "dense", {"x": x}, outputs=[client.module.InferRequestedOutput("y", class_count=1)]
                )
                assert result.as_numpy("y").tolist() == [[b'120.000000:1:"iron"'], ["60.000000:2:étain".encode()]]
                assert client.ask("get_model_metadata", "dense")["versions"] == ["2", "10"]
                config = client.ask("get_model_config", "dense")
                assert config.get("config", config)["dynamic_batching"]["preferred_batch_size"] == [2]
                with pytest.raises(InferenceServerException, match="max_batch_size of 4"):
                    client.infer("dense", {"x": rows(5)[:, None]})


def test_a_configuration_is_completed_from_its_model(tmp_path):
    add_version(tmp_path, 1)
    (tmp_path / "dense/config.pbtxt").write_text("max_batch_size: 8")
    with serving(f"--model-repository={tmp_path}") as server:
        outputs = json.loads(server.send("/v2/models/dense")[1])["outputs"]
        assert [each["shape"] for each in outputs] == [[-1, 3], [-1, 1]]
        assert server.infer("dense", tensor("x", np.float32([[1, 2]]))) == (200, [-7, 12, 5])


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("\nsequence_batching { }", 'line 2: Ingot does not support the setting "sequence_batching"'),
        ("ensemble_scheduling { step [ ] }", "ensemble_scheduling"),
        ("batch_input [ { kind: BATCH_ELEMENT_COUNT } ]", "batch_input"),
        ('backend: "python"', '"python"'),
        ('input { name: "x" optional: true }', "optional"),
        ('input { name: "x" allow_ragged_batch: true }', "allow_ragged_batch"),
        ("model_transaction_policy { decoupled: true }", "decoupled"),
        (
            'optimization { execution_accelerators { gpu_execution_accelerator { name: "tensorrt"'
            ' parameters { key: "precision_mode" value: "INT8" } } } }',
            "precision_mode INT8",
        ),
        ('name: "other"', "the folder's"),
        ('input { name: "z" }', "not an input"),
        ('input { name: "x" data_type: TYPE_FP16 }', "TYPE_FP32"),
        ('input { name: "x" dims: 2 }', "the model's is [-1, 2]"),
        ('max_batch_size: 2 input { name: "x" dims: 3 reshape { shape: 2 } }', "cannot turn"),
        ('output { name: "y" label_filename: "absent.txt" }', "absent.txt"),
        ("version_policy { specific { versions: 4 } }", "names 4"),
        ("# A comment would hide the rest.\rmax_batch_size: 4", "CR alone"),
        ("max_batch_size: [", "line 1"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(tmp_path, config, words):
    add_version(tmp_path, 1)
    (tmp_path / "dense/config.pbtxt").write_text(config)
    assert words in complaint(f"--model-repository={tmp_path}")


def test_a_repository_given_as_a_model_is_told_its_flag(tmp_path):
    add_version(tmp_path, 1)
    assert "--model-repository" in complaint(f"m={tmp_path}")


@pytest.mark.parametrize("mode", ["none", "poll"])
def test_new_versions_load_without_dropping_a_request(tmp_path, mode):
    def ask(client, seed):
        result = client.infer("dense", {"x": rows(2, seed)})
        version = int(result.get_response()["model_version"] if client.is_http else result.get_response().model_version)
        assert is_dense(result, rows(2, seed), version)
        return version

    def reload_until(condition):
        if mode == "none":
            server.reload()
        eventually(condition)

    add_version(tmp_path, 1)
    flags = f"--model-repository={tmp_path}", f"--model-control-mode={mode}", "--repository-poll-secs=0.05"
    with serving(*flags) as server, steady_load(server, ask) as wait_for:
        for version in 2, 3:
            wait_for(50)
            add_version(tmp_path, version)
            reload_until(lambda version=version: index(server) == [("dense", str(version), "READY")])
        (tmp_path / "dense/4").mkdir()
        (tmp_path / "dense/4/model.onnx").write_text("damaged")
        reload_until(lambda: b"model.onnx" in server.send("/v2/repository/index", b"")[1])
        add_version(tmp_path, 1, "other")
        reload_until(lambda: server.send("/v2/models/other/ready")[0] == 200)
        shutil.rmtree(tmp_path / "other")
        reload_until(lambda: server.send("/v2/models/other/ready")[0] == 404)
        results = wait_for(50)
    assert {*results} == {1, 2, 3}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_clients_load_and_unload_under_explicit_control(tmp_path, protocol):
    for name in "dense", "other":
        add_version(tmp_path, 1, name)
    flags = f"--model-repository={tmp_path}", "--model-control-mode=explicit", "--load-model=other"
    with serving(*flags) as server, Client(server, protocol) as client:
        assert index(server) == [("dense", "", "UNAVAILABLE"), ("other", "1", "READY")]
        assert server.send("/v2/models/dense/ready")[0] == 400
        client.triton.load_model("dense")
        assert is_dense(client.infer("dense", {"x": rows(1)}), rows(1))
        with pytest.raises(InferenceServerException, match="no model"):
            client.triton.load_model("absent")
        with pytest.raises(InferenceServerException, match="as it stands"):
            client.triton.load_model("dense", config="{}")
        client.triton.unload_model("dense")
        assert not client.triton.is_model_ready("dense") and client.triton.is_server_ready()


def test_a_server_that_is_loading_is_live_but_not_ready(tmp_path):
    add_version(tmp_path, 1)
    os.mkfifo(config := tmp_path / "dense/config.pbtxt")  # Loading waits until it is written.
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = Server(free.getsockname()[1], None)
    with subprocess.Popen(
        [COMMAND, f"--model-repository={tmp_path}", f"--port={server.port}", "--grpc-port=0"]
    ) as process:
        try:
            with config.open("w"):
                assert [
                    server.send(f"/v2/{path}")[0] for path in ("health/live", "health/ready", "models/dense/ready")
                ] == [200, 400, 400]
                assert server.infer("dense", tensor("x", rows(1)))[0] == 503
            eventually(lambda: server.send("/v2/health/ready")[0] == 200)
        finally:
            process.terminate()
