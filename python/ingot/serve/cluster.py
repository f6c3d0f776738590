"""Puts models on a Ray cluster, and takes them off again."""

import argparse
import math
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray import serve

from ingot.serve.draining import drain
from ingot.serve.front_desk import APPLICATION, FrontDesk, application_of, replicas_by_model, route_of
from ingot.serve.private_ray import start_ray
from ingot.serve.ray_internals import delete_together, proxy_address
from ingot.serve.replica import Replica, Settings
from ingot.serve.stored_engine import StoredEngine

# On each node. A replica's threads wait for one another, so one wide replica stalls whenever Ray takes a core.
CPU_REPLICAS = 4
QUIET = {"enable_access_log": False, "log_level": "WARNING"}


def connect(address: str | None, threads: int | None) -> None:
    if address is not None:
        start_ray(address, logging_level="WARNING")
        return
    cores = max(len(os.sched_getaffinity(0)), threads or 1)
    # A supervisor may signal every process of the service at once. Ray's inherit this mask, and so outlive the drain.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        start_ray(num_cpus=cores, logging_level="WARNING")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def interrupt_once(_number: int, _frame: object) -> None:
    """Supervisors repeat SIGTERM, so only Ctrl-C cuts a drain short."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    raise KeyboardInterrupt


def deployment_options(options: argparse.Namespace, models: int) -> tuple[dict[str, Any], Settings]:
    resources = ray.cluster_resources()
    on_gpus = options.device == "cuda" or (options.device is None and "GPU" in resources)
    if on_gpus:
        threads, share = 0, {"num_cpus": 0, "num_gpus": int(1000 / (models * options.replicas_per_gpu)) / 1000}
        room = int(resources.get("GPU", 0)) * options.replicas_per_gpu
    else:
        nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        nodes = [cores for cores in nodes if cores > 0] or [1]
        on_each_node = math.ceil(options.replicas[1] / len(nodes)) if options.replicas else CPU_REPLICAS
        threads = options.threads or max(min(nodes) // on_each_node, 1)
        share = {"num_cpus": int(1000 * threads / models) / 1000}  # The models take turns on the same cores.
        room = sum(cores // threads for cores in nodes)
    max_batch = options.max_batch or (32 if on_gpus else 8)
    fewest, most = options.replicas or (room, room)
    if options.address is None and not 0 < fewest <= room:
        hint = "Raise --replicas-per-gpu, if it has a GPU" if on_gpus else "Lower --threads or --replicas"
        raise ValueError(f"this machine has room for {room} replicas of each model, but needs {max(fewest, 1)}. {hint}")

    scaling = {"min_replicas": fewest, "max_replicas": most, "target_ongoing_requests": max_batch}
    deployment = {
        **(
            {"num_replicas": max(most, 1)}
            if fewest == most
            else {"autoscaling_config": {**scaling, "upscale_delay_s": 5}}
        ),
        "ray_actor_options": share,
        "max_ongoing_requests": 2 * max_batch,  # One batch runs while the next is read.
        "max_queued_requests": options.max_queue,
        "health_check_period_s": 2,
        "graceful_shutdown_wait_loop_s": 0.2,
    }
    device = "cuda" if on_gpus else options.device
    return deployment, Settings(device, threads, max_batch, options.batch_wait_ms, options.max_request_mb)


def remove(models: list[str]) -> None:
    delete_together([application_of(name) for name in models])
    if not replicas_by_model():
        serve.delete(APPLICATION)


@contextmanager
def serving(engines: dict[str, StoredEngine], options: argparse.Namespace) -> Iterator[str]:
    """Gives the address. `engines` is emptied into Ray's object store, which holds them while this process lives."""
    with ExitStack() as stack:
        connect(options.address, options.threads)
        stack.callback(ray.shutdown)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt_once)
        deployment, settings = deployment_options(options, len(engines))
        serve.start("EveryNode", {"host": options.host, "port": options.port}, logging_config=QUIET)
        if taken := engines.keys() & replicas_by_model().keys():
            raise ValueError(f"the cluster already serves {sorted(taken)}. Choose another name with NAME=FILE")

        desk = serve.deployment(ray_actor_options={"num_cpus": 0}, logging_config=QUIET, max_ongoing_requests=100)
        targets = [serve.RunTarget(desk(FrontDesk).bind(), APPLICATION, "/")]
        stored = {name: ray.put(engines.pop(name)) for name in list(engines)}
        for name, engine in stored.items():
            replicas = serve.deployment(name=name, logging_config=QUIET, **deployment)(Replica)
            targets.append(
                serve.RunTarget(replicas.bind(name, [engine], settings), application_of(name), route_of(name))
            )
        if options.address is not None:
            stack.callback(remove, list(stored))
        stack.callback(drain, list(stored), options.drain_seconds)  # One model may answer while another is starting.
        serve.run_many(targets)
        yield proxy_address()
