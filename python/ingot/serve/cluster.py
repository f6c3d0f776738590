"""ingot-serve --address: Ray places the native servers, and clients talk to them directly."""

import argparse
import json
import signal
import time
from pathlib import Path

from ingot import Error
from ingot.serve.cargo import Cargo
from ingot.serve.fleet import Fleet
from ingot.serve.keeper import Endpoint
from ingot.serve.private_ray import ray, start_ray
from ingot.serve.scaling import Scaler

TICK_S = 0.5


def share_and_room(flags: argparse.Namespace) -> tuple[dict[str, float], int]:
    """The resources of one server, and how many the cluster has room for."""
    if flags.device == "cuda":
        return {"num_cpus": 0, "num_gpus": 1}, int(ray.cluster_resources().get("GPU", 0))
    nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    nodes = [cores for cores in nodes if cores > 0] or [1]
    on_each_node = -(-flags.replicas[1] // len(nodes)) if flags.replicas else 1
    cores = flags.threads or max(min(nodes) // on_each_node, 1)
    return {"num_cpus": cores}, sum(each // cores for each in nodes)


def server_arguments(flags: argparse.Namespace, share: dict[str, float]) -> list[str]:
    arguments = [*flags.others, f"--device={flags.device}", *(["--fp16"] if flags.fp16 else [])]
    if flags.max_batch:
        arguments.append(f"--max-batch={flags.max_batch}")
    if flags.device == "cpu":  # It must keep to its share of the node.
        replicas = 1 if flags.threads else min(int(share["num_cpus"]), 4)
        arguments += [f"--replicas={replicas}", f"--threads={int(share['num_cpus']) // replicas}"]
    return arguments


def publish(endpoints: list[Endpoint], known: list[Endpoint], file: Path | None) -> None:
    """The file is in the form that Prometheus's file_sd_configs reads."""
    if file is not None:
        targets = [
            {"targets": [f"{each.host}:{each.http_port}"], "labels": {"grpc": f"{each.host}:{each.grpc_port}"}}
            for each in endpoints
        ]
        (new := file.with_name(f".{file.name}.new")).write_text(json.dumps(targets, indent=1) + "\n")
        new.replace(file)
    for each in sorted({*endpoints} - {*known}):
        print(
            f"Listening for HTTP on {each.host}:{each.http_port} and gRPC on {each.host}:{each.grpc_port}", flush=True
        )


class Signals:
    def __init__(self) -> None:
        self.wants_stop = self.wants_reload = False
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, self._note)

    def _note(self, number: int, _frame: object) -> None:
        if (
            number == signal.SIGINT and self.wants_stop
        ):  # Supervisors repeat SIGTERM, so only Ctrl-C cuts a drain short.
            raise KeyboardInterrupt
        self.wants_reload |= number == signal.SIGHUP
        self.wants_stop |= number != signal.SIGHUP


def reload(fleet: Fleet, flags: argparse.Namespace) -> None:
    try:
        fleet.reload(Cargo.of(flags))
    except (Error, OSError, ValueError) as error:
        print(f"Keeping the models as they are: {error}", flush=True)


def serve_on_cluster(flags: argparse.Namespace) -> None:
    publish([], [], flags.endpoints_file)
    cargo = Cargo.of(flags)
    start_ray(flags.address, logging_level="WARNING")
    signals = Signals()
    flags.device = flags.device or ("cuda" if "GPU" in ray.cluster_resources() else "cpu")
    share, room = share_and_room(flags)
    fewest, most = flags.replicas or (max(room, 1), max(room, 1))
    scaler = Scaler(fewest, most, flags.max_batch or (32 if flags.device == "cuda" else 8))
    print(f"Starting {fewest} servers. Each waits until the cluster has {share} free", flush=True)

    fleet, known = Fleet(cargo, share, server_arguments(flags, share), flags.port, flags.grpc_port), list[Endpoint]()
    del cargo  # Ray's object store has it.
    while not signals.wants_stop:
        if signals.wants_reload:
            signals.wants_reload = False
            reload(fleet, flags)
        fleet.tend(scaler.size(fleet.load, time.monotonic()))
        if fleet.endpoints != known:
            publish(fleet.endpoints, known, flags.endpoints_file)
            known = fleet.endpoints
        time.sleep(TICK_S)
    publish([], known, flags.endpoints_file)
    if not fleet.drain():
        raise RuntimeError("a server did not answer every request that it had accepted")
