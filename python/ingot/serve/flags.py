"""The flags that placing servers on a cluster depends on. The servers read the rest."""

import argparse
import os
import re
from pathlib import Path

SWITCHES = {"--allow-shared-memory", "--supervised"}  # The servers' other flags take a value.


def replica_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?::(\d+))?", text)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise argparse.ArgumentTypeError(f"{text} is neither a count such as 4 nor a range such as 1:8")
    return int(match[1]), int(match[2] or match[1])


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a number of at least 1")
    return int(text)


def parse_flags(arguments: list[str]) -> argparse.Namespace | None:
    """None unless they name a cluster. `models` are the positional arguments, and `others` the flags left over."""
    parser = argparse.ArgumentParser(prog="ingot-serve", add_help=False, allow_abbrev=False, usage="see --help")
    add = parser.add_argument
    add("--address", default="local")
    if parser.parse_known_args(arguments)[0].address == "local" or {"-h", "--help", "--version"} & {*arguments}:
        return None
    add("--endpoints-file", type=Path)
    add("--model-repository", type=Path, action="append", default=[])
    add("--model-control-mode", choices=["none"], help="on a cluster, SIGHUP reloads the models")
    add("--device", choices=["cpu", "cuda"])
    add("--fp16", action="store_true")
    add("--trust-plans", action="store_true")
    add("--replicas", type=replica_range)
    add("--threads", type=positive)
    add("--max-batch", type=positive)
    add("--port", type=int, default=8000)
    add("--grpc-port", type=int)
    flags, rest = parser.parse_known_args(arguments)
    flags.models, flags.others = [], []
    for word in (words := iter(rest)):
        is_whole = not word.startswith("-") or "=" in word or word in SWITCHES
        (flags.others if word.startswith("-") else flags.models).append(
            word if is_whole else f"{word}={next(words, '')}"
        )
    if flags.device is None and (device := os.environ.get("INGOT_DEVICE")):
        flags.device = "cpu" if device == "cpu" else "cuda"
    return flags
