"""A Ray cluster of two nodes on this machine."""

import argparse
import json
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import ingot
from ingot.serve.cargo import Cargo
from ingot.serve.private_ray import private_nodes, ray, start_ray
from ingot.serve.scaling import GROW_AFTER_S, SHRINK_AFTER_S, Scaler
from servers import Client, Server, check_drain, complaint, eventually, is_dense, serving, tensor
from small_models import DENSE, WEIGHTS, model, rows, saved


@pytest.fixture(scope="module")
def address():
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    try:
        with private_nodes() as settings:
            for _ in range(2):
                nodes.add_node(num_cpus=1, **settings)
        start_ray(nodes.address, logging_level="WARNING")
        yield f"--address={nodes.address}"
    finally:
        ray.shutdown()
        nodes.shutdown()


@pytest.fixture
def engine(tmp_path):
    ingot.Engine.build(model(DENSE), device="cpu").save(tmp_path / "dense.engine")
    return tmp_path / "dense.engine"


def listed(file):
    def port(address):
        return int(address.rpartition(":")[2])

    return [Server(port(each["targets"][0]), port(each["labels"]["grpc"])) for each in json.loads(file.read_text())]


def process_of(server):
    """Among those of this test's cluster."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if any(each.laddr.port == server.port and each.status == "LISTEN" for each in process.net_connections()):
                return process


def node_of(process):
    return next(each.pid for each in process.parents() if each.name() == "raylet")


def half_send(server):
    connection = server.connection()
    connection.request("POST", "/v2/models/dense/infer", b"{", {"Content-Length": 99})
    return closing(connection)


def test_when_a_server_is_killed_its_requests_fail_a_retry_succeeds_and_it_is_replaced(address, engine, tmp_path):
    file = tmp_path / "endpoints.json"
    with serving(engine, address, f"--endpoints-file={file}", "--client-timeout-seconds", "600"):
        victim, other = eventually(lambda: len(listed(file)) == 2 and listed(file))
        process = process_of(victim)
        assert process.name() == "ingot-serve" and node_of(process) != node_of(process_of(other))
        with half_send(victim) as waiting:
            eventually(lambda: victim.metric("ingot_requests_held") == 1)
            process.kill()
            with pytest.raises(ConnectionError):  # Not a timeout.
                waiting.getresponse()
        assert other.infer("dense", tensor("x", rows(2))) == (200, (rows(2) @ WEIGHTS).ravel().tolist())

        (new,) = eventually(lambda: [each for each in listed(file) if each.port not in (victim.port, other.port)])
        with Client(new, "grpc") as client:
            assert is_dense(client.infer("dense", {"x": rows(2)}), rows(2))
        assert {each.port for each in listed(file)} == {new.port, other.port}

        orphan = process_of(new)
        orphan.parent().kill()
        eventually(lambda: not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE)
    assert listed(file) == [] and process_of(other) is None


def test_servers_are_added_under_load_on_the_next_ports(address, engine, tmp_path):
    file = tmp_path / "endpoints.json"
    flags = "--replicas=1:2", "--max-batch=1", "--client-timeout-seconds=600", "--port=8200"
    with serving(engine, address, f"--endpoints-file={file}", *flags) as server, ExitStack() as stack:
        assert len(listed(file)) == 1
        for _ in range(3):
            stack.enter_context(half_send(server))
        eventually(lambda: len(listed(file)) == 2)
        assert listed(file)[1].port >= server.grpc_port + 1 == server.port + 2


def test_a_repository_travels_reloads_and_drains(address, tmp_path):
    saved(DENSE, tmp_path / "dense/1/model.onnx")
    with serving(f"--model-repository={tmp_path}", address, "--replicas=1", "--client-timeout-seconds=600") as server:
        saved(DENSE, tmp_path / "dense/2/model.onnx")
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: server.send("/v2/models/dense/versions/2/ready")[0] == 200)
        check_drain(server, lambda server: server.process.terminate())


def test_servers_that_trust_plans_are_not_given_a_strangers(address, engine):
    with serving(engine, address, "--replicas=1") as server:
        engine.write_bytes(b"not for this machine")
        server.process.send_signal(signal.SIGHUP)
        assert "stranger" in server.wait_for_line("Keeping the models")
        assert server.infer("dense", tensor("x", rows(1)))[0] == 200


def test_a_server_that_cannot_start_says_why(address, engine):
    assert "the nearest is --max-queue" in complaint(engine, address, "--max-qeue=1", "--replicas=1")


def test_the_fleet_follows_a_load_that_lasts():
    scaler = Scaler(1, 4, target=8)
    assert [scaler.size(load, now) for now, load in enumerate([0, 99, 0])] == [1, 1, 1]
    assert [scaler.size(20, now) for now in (3, 3 + GROW_AFTER_S)] == [1, 3]
    assert [scaler.size(0, now) for now in (SHRINK_AFTER_S, 2 * SHRINK_AFTER_S)] == [3, 1]


@pytest.mark.parametrize(("is_ours", "trust_plans"), [(True, False), (False, False), (False, True)])
def test_servers_trust_only_this_users_plans_unless_told_to(engine, tmp_path, is_ours, trust_plans):
    if not is_ours:
        engine.write_bytes(b"not for this machine")
    flags = argparse.Namespace(models=[str(engine)], model_repository=[], device="cpu", trust_plans=trust_plans)
    assert ("--trust-plans" in Cargo.of(flags).arguments(tmp_path)) == (is_ours or trust_plans)


def test_ray_is_not_started_if_it_was_imported_too_early():
    program = "import ray; from ingot.serve.private_ray import check_order; check_order()"
    assert "before ray" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


@pytest.mark.parametrize("joins", [True, False])
def test_the_example_scores_a_data_set(address, engine, tmp_path, joins):
    (tmp_path / "in").mkdir()
    for shard in range(3):
        np.save(tmp_path / f"in/{shard}.npy", rows(50, shard))
    example = Path(__file__).parents[2] / "examples/score_dataset.py"
    flags = [address] if joins else []
    subprocess.run([sys.executable, example, engine, tmp_path / "in", tmp_path / "out", *flags], check=True)
    scored = ray.data.read_parquet(tmp_path / "out").take_all()
    assert len(scored) == 150
    for row in scored:
        assert list(row["y"]) == (np.load(row["path"])[row["row"]] @ WEIGHTS).tolist()
