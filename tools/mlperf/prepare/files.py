"""Reading lists of samples, and writing them in the layout of NVIDIA's harness."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Array = NDArray[Any]
Labels = Mapping[str, int | None]


class UserError(Exception):
    pass


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8") from None


def read_json(file: Path, kind: str, extract: Callable[[Any], T]) -> T:
    try:
        return extract(json.loads(read_text(file)))
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{file} is not {kind} ({type(error).__name__}: {error})") from None


def read_map(file: Path) -> Labels:
    """Each name and its label, from lines that are written as ingot-mlperf allows, or from a JSON list of names."""
    if file.suffix.lower() == ".json":
        return read_json(file, "a JSON list of names", lambda names: dict.fromkeys(map(str.strip, names)))
    labels: dict[str, int | None] = {}
    for line in read_text(file).splitlines():
        if text := re.sub(r"^\s*#.*| # .*|\t#.*", "", line).strip(' \t,;"'):
            labelled = re.fullmatch(r'(.+?)[ \t,;"]+(-?\d+)(\.0*)?', text)
            labels[labelled[1] if labelled else text] = int(labelled[2]) if labelled else None
    return labels


def require_inside(folder: Path, names: Iterable[str], lister: Path | None) -> None:
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise UserError(f'{lister} lists "{name}", which is not a file inside {folder}')


def save(file: Path, array: Array) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    np.save(file, np.ascontiguousarray(array))


def in_parallel(work: Callable[[T], None], items: Iterable[T], threads: int | None = None) -> None:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, items))


def refuse_overwriting(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    def identity(file: Path) -> object:
        return (file.stat().st_dev, file.stat().st_ino) if file.exists() else file.resolve()

    uses = {identity(file): f"the input {file}" for file in inputs}
    for file in outputs:
        if identity(file) in uses and not file.is_char_device():
            raise UserError(f"cannot write {file}: it is {uses[identity(file)]}. Name another folder or file")
        uses[identity(file)] = f"the output {file}"
