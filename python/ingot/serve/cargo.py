"""Models on their way from the command line to the nodes of a cluster, which need share no folder."""

import argparse
import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ingot import Engine, Error


@dataclass
class Cargo:
    files: dict[str, NDArray[np.uint8]] = field(default_factory=dict)
    """By relative path. Ray shares arrays between a node's processes without copying them."""
    places: list[tuple[str, str]] = field(default_factory=list)
    """For each of the server's arguments, what comes before its path, and that path."""
    names_on_hub: list[str] = field(default_factory=list)
    is_trusted: bool = True
    """This machine vouches for every plan, so another need not make them again."""

    @staticmethod
    def of(flags: argparse.Namespace) -> "Cargo":
        cargo = Cargo()
        for number, model in enumerate(flags.models):
            name, _, source = model.partition("=") if "=" in model and not Path(model).exists() else ("", "", model)
            path = Path(source)
            if path.is_dir():
                cargo._add_folder(f"{name or path.resolve().name}=", f"model{number}", path)
            elif path.exists() or path.parent.exists():
                cargo._add_engine(f"{name or path.stem}=", f"model{number}.engine", path, flags)
            else:
                cargo.names_on_hub.append(model)
        for number, folder in enumerate(flags.model_repository):
            cargo._add_folder("--model-repository=", f"repository{number}", folder)
        cargo.is_trusted |= flags.trust_plans
        return cargo

    def arguments(self, folder: Path) -> list[str]:
        placed = [f"{start}{folder / path}" for start, path in self.places]
        return [*placed, *self.names_on_hub, *(["--trust-plans"] if self.is_trusted else [])]

    def unpack(self, folder: Path) -> None:
        """Leaves alone the files that are there already, so that the server does not load them again."""
        for name, contents in self.files.items():
            file = folder / name
            if not file.is_file() or _digest(file.read_bytes()) != _digest(contents.data):
                file.parent.mkdir(parents=True, exist_ok=True)
                contents.tofile(folder / ".new")
                (folder / ".new").replace(file)  # An engine that is running may have mapped the old one.
        for path in sorted(folder.rglob("*"), reverse=True):
            if path.is_file() and str(path.relative_to(folder)) not in self.files:
                path.unlink()
            elif path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        for _, place in self.places:
            if place not in self.files:
                (folder / place).mkdir(exist_ok=True)

    def _add_engine(self, start: str, place: str, file: Path, flags: argparse.Namespace) -> None:
        engine = None
        if file.suffix.lower() == ".onnx":
            print(f"Building {file}", flush=True)
            engine = Engine.build(
                file, device=flags.device, precision="fp16" if flags.fp16 else "as_model", engine_cache=True
            )
        elif not flags.trust_plans:
            # Loading leaves only plans that this user trusts. A machine that they do not suit cannot judge them.
            with suppress(Error):
                engine = Engine.load(file, device=flags.device, require_matching_plan=True)
        self.files[place] = np.frombuffer(engine.serialize() if engine else file.read_bytes(), np.uint8)
        self.places.append((start, place))
        self.is_trusted &= engine is not None

    def _add_folder(self, start: str, place: str, folder: Path) -> None:
        for file in _files_in(folder):
            self.files[f"{place}/{file.relative_to(folder)}"] = np.fromfile(file, np.uint8)
        self.places.append((start, place))
        self.is_trusted = False


def _digest(contents: bytes | memoryview) -> bytes:
    return hashlib.sha256(contents).digest()


def _files_in(folder: Path) -> Iterator[Path]:
    for entry in os.scandir(folder):
        if not entry.name.startswith("."):
            yield from _files_in(Path(entry)) if entry.is_dir() else [Path(entry)]
