"""Keeps exported models and their expected outputs, which take far longer to make than to check."""

import hashlib
import inspect
import os
import shutil
from pathlib import Path

from onnx_folders import ROOT

CACHE = Path(os.environ.get("INGOT_MODEL_CACHE", ROOT / ".cache/models"))


def cached(prepare, *arguments, name=None):
    """The folder that `prepare(folder, *arguments)` fills. It runs again only when its own source changes."""
    version = hashlib.sha256(inspect.getsource(prepare).encode()).hexdigest()[:8]
    folder = CACHE / version / (name or prepare.__name__)
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        prepare(partial, *arguments)
        partial.rename(folder)
    return folder
