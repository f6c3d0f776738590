"""Serves models over the Open Inference (KServe v2) protocol, on this machine or on a Ray cluster."""

import argparse
import math
import os
import re
import socket
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from ingot import Error, __version__
from ingot.serve.stored_engine import read_engine

NAME = re.compile(r"\w[\w.-]*", re.ASCII)
Number = TypeVar("Number", int, float)
LOCAL_RAY = {
    "RAY_max_direct_call_object_size": "8000000",  # A request's body is read once, so the object store only slows it.
    # The engine has its own thread, so Ray need not pass each request through two more.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    # One machine needs less bookkeeping than a cluster, and on a CPU it takes the engine's cores.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
    "RAY_task_events_report_interval_ms": "0",
}


def at_least(least: Number) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not least <= (value := type(least)(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number of at least {least}")
        return value

    return number


def replica_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?::(\d+))?", text)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise argparse.ArgumentTypeError(f"{text} is neither a count such as 4 nor a range such as 1:8")
    return int(match[1]), int(match[2] or match[1])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ingot-serve", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("models", nargs="+", metavar="[NAME=]MODEL", help="an engine or an .onnx file, named by default after the file")
    add("--version", action="version", version=f"%(prog)s {__version__}")
    add("--trust-plans", action="store_true", help="run the stored plans of a stranger's engine, which are code")
    add("--address", help="join this Ray cluster, instead of starting Ray here")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=at_least(1), default=8000, help="default: %(default)s")
    add("--device", choices=["cpu", "cuda"], help="default: INGOT_DEVICE, else GPUs if the cluster has any")
    add("--fp16", action="store_true", help="build .onnx files in FP16")
    add(
        "--replicas",
        type=replica_range,
        metavar="N|MIN:MAX",
        help="of each model; a range autoscales (default: as fit)",
    )
    add("--replicas-per-gpu", type=at_least(1), default=1, metavar="N", help="of each model (default: %(default)s)")
    add("--threads", type=at_least(1), metavar="N", help="for each replica on CPUs (default: its share of a node)")
    add("--max-batch", type=at_least(1), metavar="N", help="rows that run together (default: 32, or 8 on CPUs)")
    add(
        "--batch-wait-ms",
        type=at_least(0.0),
        default=1,
        metavar="MS",
        help="for a batch to fill (default: %(default)s)",
    )
    add("--max-queue", type=at_least(1), default=256, metavar="N", help="then answer 503 (default: %(default)s)")
    add(
        "--max-request-mb",
        type=at_least(0.001),
        default=64,
        metavar="MB",
        help="then answer 413 (default: %(default)s)",
    )
    add(
        "--drain-seconds",
        type=at_least(0.0),
        default=300,
        metavar="S",
        help="for accepted requests to finish, on stopping (default: %(default)s)",
    )
    options = parser.parse_args()
    if options.address == "local":
        options.address = None
    if options.device is None and (device := os.environ.get("INGOT_DEVICE")):
        options.device = "cpu" if device == "cpu" else "cuda"
    return options


def files_by_name(models: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for model in models:
        name, _, file = (
            model.partition("=") if "=" in model and not Path(model).exists() else (Path(model).stem, "", model)
        )
        if not NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot name a model in a URL. Give one of letters, digits, _ . and -: NAME={file}"
            )
        if name in files:
            raise ValueError(f"two models are named {name!r}. Tell them apart with NAME=FILE")
        files[name] = Path(file)
    return files


def check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise ValueError(f"cannot listen on {host}:{port}: {error}. Choose another --host or --port") from error


def run(options: argparse.Namespace) -> None:
    if find_spec("ray") is None or find_spec("starlette") is None:
        raise ValueError("serving needs Ray. Install it with: pip install 'ingot[serve]'")
    if options.address is None:
        check_port(options.host, options.port)
        os.environ.update(LOCAL_RAY | os.environ)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    files = files_by_name(options.models)
    engines = {name: read_engine(file, options) for name, file in files.items()}

    from ingot.serve.cluster import serving  # Ray reads the environment when it is imported.

    with serving(engines, options) as address:
        for name in files:
            print(f"Serving http://{address}/v2/models/{name}", flush=True)
        while True:
            time.sleep(1)  # signal.pause() would miss a signal that one of Ray's threads took.


def main() -> None:
    try:
        run(parse_options())
    except KeyboardInterrupt:
        pass
    except (Error, OSError, RuntimeError, ValueError) as error:
        sys.exit(f"ingot-serve: {error}")
