"""Fails on any include that layers.toml forbids, and on a table in which folders could include each other."""

import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import tomllib

Table = dict[str, list[str]]

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
CHECKED = "backends", "examples", "include", "nvinfer", "python", "src", "tools"
SEARCHED = "include", "src", "backends", "nvinfer/include", "nvinfer/src", "tools"


def row_of(table: Table, folder: str) -> str | None:
    """A row that ends in /* stands for each folder directly inside, which may not include one another."""
    return next((row for row in (folder, f"{Path(folder).parent}/*") if row in table), None)


def reach(table: Table) -> Table:
    """A folder may also include whatever those in its row may, unless their name has an = before it."""
    allowed: Table = {}
    for row, names in table.items():
        allowed[row] = []
        for name in names:
            folder = name.removeprefix("=")
            if not any(fnmatchcase(folder, earlier) for earlier in allowed if earlier != row):
                raise SystemExit(f"layers.toml: {row} names {folder}, which must stand above it")
            allowed[row] += [folder, *([] if name != folder else allowed[row_of(table, folder) or folder])]
    return allowed


def folder_of(root: Path, file: Path) -> str:
    """TensorRT's names dictate how its headers are spread, so they count as one folder."""
    return str(file.parent.relative_to(root)).replace("nvinfer/include/nvinfer", "nvinfer/include")


def included(root: Path, file: Path) -> Iterator[Path]:
    names = INCLUDE.findall(file.read_text())
    if file.suffix == ".cuh":  # Kernels name each other without a folder.
        yield from (found for name in names for found in (root / "backends").rglob(name))
        return
    homes = [root / folder for folder in SEARCHED]
    homes.sort(key=lambda home: not file.is_relative_to(home))
    for name in names:
        yield from [path.resolve() for home in (file.parent, *homes) if (path := home / name).is_file()][:1]


def faults(root: Path, table: Table) -> Iterator[str]:
    allowed = reach(table)
    files = (file for top in CHECKED for file in (root / top).rglob("*") if file.suffix in (".h", ".cpp", ".cuh"))
    for file in sorted(files):
        folder = folder_of(root, file)
        if (row := row_of(table, folder)) is None:
            yield f"{folder} has no row in layers.toml"
            continue
        for header in included(root, file):
            other = folder_of(root, header)
            if other != folder and other not in allowed[row]:
                yield f"{file.relative_to(root)} includes {header.relative_to(root)}, which layers.toml forbids"


def main(root: Path) -> int:
    found = list(faults(root, tomllib.loads((root / "layers.toml").read_text())))
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else ".").resolve()))
