"""Finds a language model's ONNX files by the names that exporters give them."""

import importlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ingot.errors import ArgumentError, FileError

_LAYOUTS = (
    {"decoder": "decoder_model_merged"},
    {"decoder": "decoder_with_past_model", "first_decoder": "decoder_model"},
    {"decoder": "model"},
)


def optional_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ArgumentError(f"this needs {error.name}: pip install 'ingot[generate]'") from error


class ModelFiles(NamedTuple):
    folder: Path
    """Of the tokenizer and the configuration."""
    models: dict[str, Path]
    """By the names of Generator's arguments."""

    @staticmethod
    def find(model: str | os.PathLike[str], variant: str) -> "ModelFiles":
        path = Path(model)
        if path.is_file():
            return ModelFiles(path.parent.parent if path.parent.name == "onnx" else path.parent, {"decoder": path})
        if path.is_dir():
            chosen = _choose(_models_in(path), variant, str(model))
        elif isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) and path.suffix != ".onnx":
            path, chosen = _download(model, variant)
        else:
            raise FileError(f"'{model}' is no file or folder, and no name such as OWNER/MODEL")
        return ModelFiles(path, {role: path / name for role, name in chosen.items()})

    def builds(self) -> dict[str, tuple[Path, dict[str, Any]]]:
        """Each engine's file, and the inputs that are fixed in it.

        A merged decoder gives an engine for each branch, since a cache that an If makes cannot grow in place.
        """
        builds: dict[str, tuple[Path, dict[str, Any]]] = {role: (file, {}) for role, file in self.models.items()}
        if "merged" in (decoder := self.models["decoder"]).name:
            for role, has_past in ("first_decoder", False), ("decoder", True):
                builds[role] = decoder, {"use_cache_branch": np.array([has_past])}
        return builds


def _models_in(folder: Path) -> list[str]:
    return [
        file.relative_to(folder).as_posix() for pattern in ("*.onnx", "onnx/*.onnx") for file in folder.glob(pattern)
    ]


def _choose(names: Iterable[str], variant: str, model: str) -> dict[str, str]:
    present = sorted(name for name in names if name.endswith(".onnx"))
    ending = f"_{variant}.onnx" if variant else ".onnx"
    for folder in "", "onnx/":
        for layout in _LAYOUTS:
            chosen = {role: f"{folder}{stem}{ending}" for role, stem in (layout | {"encoder": "encoder_model"}).items()}
            if all(chosen[role] in present for role in layout):
                return {role: name for role, name in chosen.items() if name in present}
    found = f"Its models are {', '.join(present)}" if present else "Export it to ONNX, with its cache"
    raise FileError(f"'{model}' has no model{ending} or decoder_model_merged{ending}. {found}")


def _download(name: str, variant: str) -> tuple[Path, dict[str, str]]:
    """Only the chosen models, their weights and the small files."""
    hub = optional_module("huggingface_hub")
    try:
        if optional_module("huggingface_hub.constants").HF_HUB_OFFLINE:
            folder = Path(hub.snapshot_download(name, allow_patterns=["*.json"]))
            return folder, _choose(_models_in(folder), variant, name)
        chosen = _choose(hub.list_repo_files(name), variant, name)
        wanted = ["*.json", "*.jinja", *(f"{each}*" for each in chosen.values())]
        return Path(hub.snapshot_download(name, allow_patterns=wanted)), chosen
    except FileError:
        raise
    except Exception as error:
        raise FileError(f"'{name}' is no folder here, and cannot be downloaded: {error}") from error
