"""A Ray cluster of two nodes on this machine."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ray
from ray import serve
from ray.cluster_utils import Cluster

import ingot
from ingot.serve.private_ray import keep_new_nodes_private, start_ray
from servers import check_drain, eventually, serving, tensor
from small_models import DENSE, WEIGHTS, model, rows

RETRYABLE = {500, 503}


@pytest.fixture(scope="module")
def cluster():
    keep_new_nodes_private()
    nodes = Cluster()
    try:
        for _ in range(2):
            nodes.add_node(num_cpus=1, resources={"TPU": 0}, include_dashboard=False)
        start_ray(nodes.address, logging_level="WARNING")
        del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]  # What the tests run must not rely on it.
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()


@pytest.fixture
def engine(tmp_path):
    ingot.Engine.build(model(DENSE), device="cpu").save(tmp_path / "dense.engine")
    return tmp_path / "dense.engine"


def replicas():
    application = ray.get(serve.context._get_global_client()._controller.get_serve_instance_details.remote())[
        "applications"
    ]
    return [
        each for each in application["ingot-dense"]["deployments"]["dense"]["replicas"] if each["state"] == "RUNNING"
    ]


def test_killing_a_replica_under_load_loses_no_request(cluster, engine):
    statuses, stop = [], threading.Event()

    def keep_asking(seed):
        while not stop.is_set():
            seed += 8
            status, y = server.infer("dense", tensor("x", rows(2, seed)))
            assert status in RETRYABLE or y == (rows(2, seed) @ WEIGHTS).ravel().tolist()
            statuses.append(status)

    def wait_for_answers(count):
        start = len(statuses)
        eventually(lambda: len(statuses) >= start + count or any(client.done() for client in clients))
        return set(statuses[start:])

    with serving(engine, f"--address={cluster.address}") as server, ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(keep_asking, seed) for seed in range(8)]
        try:
            victim, other = replicas()
            assert victim["node_id"] != other["node_id"]
            assert wait_for_answers(100) == {200}
            os.kill(victim["pid"], signal.SIGKILL)
            eventually(lambda: len({each["pid"] for each in replicas()} - {victim["pid"]}) == 2)
            assert wait_for_answers(100) == {200}
        finally:
            stop.set()
        for client in clients:
            client.result()
        print(f"{len(statuses)} requests, of which {len(statuses) - statuses.count(200)} got a retryable error")
    assert serve.status().applications == {}


def test_replicas_are_added_under_load(cluster, engine):
    with serving(engine, f"--address={cluster.address}", "--replicas=1:2", "--max-batch=1") as server:
        assert len(replicas()) == 1
        with ThreadPoolExecutor(16) as pool:

            def has_grown():
                assert {
                    status for status, _ in pool.map(server.infer, ["dense"] * 300, [tensor("x", rows(1))] * 300)
                } == {200}
                return len(replicas()) == 2

            eventually(has_grown)


def test_stopping_answers_the_accepted_requests(cluster, engine):
    with serving(engine, f"--address={cluster.address}", "--replicas=1", "--max-batch=1") as server:
        check_drain(server, lambda server: server.process.terminate())


@pytest.mark.parametrize("joins", [True, False])
def test_the_example_scores_a_data_set(cluster, engine, tmp_path, joins):
    (tmp_path / "in").mkdir()
    for shard in range(3):
        np.save(tmp_path / f"in/{shard}.npy", rows(50, shard))
    example = Path(__file__).parents[2] / "examples/score_dataset.py"
    flags = [f"--address={cluster.address}"] if joins else []
    subprocess.run([sys.executable, example, engine, tmp_path / "in", tmp_path / "out", *flags], check=True)
    scored = ray.data.read_parquet(tmp_path / "out").take_all()
    assert len(scored) == 150
    for row in scored:
        assert list(row["y"]) == (np.load(row["path"])[row["row"]] @ WEIGHTS).tolist()
