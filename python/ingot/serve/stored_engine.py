"""An engine on its way from the server's command line to its replicas."""

import argparse
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ingot import Engine, Error


@dataclass
class StoredEngine:
    contents: NDArray[np.uint8]
    """An array, which Ray shares between a node's replicas without copying."""
    is_trusted: bool
    """The server vouches for its plans, so a replica on another machine need not make them again."""

    def load(self, device: str | None) -> Engine:
        return Engine.load(self.contents.data, device=device, trust_plans=self.is_trusted)


def read_engine(file: Path, options: argparse.Namespace) -> StoredEngine:
    if file.suffix.lower() == ".onnx":
        print(f"Building {file}", flush=True)
        return _vouched(Engine.build(file, device=options.device, precision="fp16" if options.fp16 else "as_model"))
    if options.address is None:  # Ray would bury what is wrong with the file in a replica's log.
        return _vouched(Engine.load(file, device=options.device, trust_plans=options.trust_plans))
    if not options.trust_plans:
        # Loading leaves only plans that this user trusts. A machine that they do not suit cannot judge them.
        with suppress(Error):
            return _vouched(Engine.load(file, device=options.device, require_matching_plan=True))
    return StoredEngine(np.fromfile(file, np.uint8), options.trust_plans)


def _vouched(engine: Engine) -> StoredEngine:
    return StoredEngine(np.frombuffer(engine.serialize(), np.uint8), is_trusted=True)
