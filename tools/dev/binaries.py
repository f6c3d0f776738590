"""Copies binaries with the libraries that they need, in a form that cannot clash with a program's own libraries.

A process may already hold other releases of libstdc++, OpenMP or protobuf, as PyTorch's does. So each library from the
environment gets a private file name, and if it may be loaded into such a process, each of its symbols a private name.
"""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A process must have only one unwinder, so the system's is searched first. The private copy has newer arithmetic.
UNWINDER = "libgcc_s.so.1"
# Memory and exceptions cross the public API, so operator new, operator delete and the C++ ABI's runtime are shared.
SHARED_SYMBOLS = re.compile(
    r"_Z(n[wa]|d[la])|_Unwind_|__cxa_|__gxx_|__dynamic_cast|_ZT[VIS]N10__cxxabiv1|_init$|_fini$"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def private_name(library: str) -> str:
    return library.replace(".so", "-ingot.so", 1)


def defined_symbols(library: Path, tools: str) -> set[str]:
    rows = map(str.split, output_of(f"{tools}-nm", "--dynamic", "--defined-only", library).splitlines())
    return {name.partition("@")[0] for _, kind, name in rows if kind != "A"}


class Binaries:
    def __init__(self, environment: Path, lib: Path, tools: str = "x86_64-conda-linux-gnu") -> None:
        self._environment, self._lib, self._tools = environment, lib, tools
        self._sources: dict[Path, Path] = {}
        self._search_paths: dict[Path, list[Path]] = {}
        self._private: dict[str, Path] = {}
        self._needs: dict[Path, list[Path]] = {}

    def add(self, source: Path, target: Path, also_searching: list[Path] | None = None) -> None:
        self._sources[target] = source.resolve()
        self._search_paths[target] = [self._lib, *(also_searching or [])]
        needed = (self._environment / "lib" / name for name in output_of("patchelf", "--print-needed", source).split())
        self._needs[source] = [library for library in needed if library.exists()]
        for library in self._needs[source]:
            if library.name not in self._private:
                self._private[library.name] = library
                self.add(library, self._lib / private_name(library.name))

    def write(self) -> None:
        guests = self._guests()
        symbols = set().union(*(defined_symbols(guest, self._tools) for guest in guests))
        only_for_programs = {self._lib / private_name(each.name) for each in {*self._private.values()} - guests}
        with tempfile.NamedTemporaryFile("w") as renames, ThreadPoolExecutor(os.cpu_count()) as pool:
            renames.writelines(f"{name} {name}.ingot\n" for name in symbols if not SHARED_SYMBOLS.match(name))
            renames.flush()
            list(
                pool.map(
                    lambda target: self._write_one(target, renames.name, target not in only_for_programs), self._sources
                )
            )

    def _guests(self) -> set[Path]:
        """The environment's libraries that Ingot's own need, rather than only its programs."""
        own = [source for source in self._needs if source.suffix == ".so" and source not in self._private.values()]
        guests: set[Path] = set()
        while more := {library for source in (*own, *guests) for library in self._needs[source]} - guests:
            guests |= more
        return guests

    def _write_one(self, target: Path, renames: str, may_meet_others: bool) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        output_of(f"{self._tools}-strip", "--strip-unneeded", "-o", target, self._sources[target])
        changes = [word for name in self._private for word in ("--replace-needed", name, private_name(name))]
        if may_meet_others and "-ingot.so" in target.name:
            changes += ["--set-soname", target.name]
        output_of("patchelf", *changes, target)
        if may_meet_others and private_name(UNWINDER) in output_of("patchelf", "--print-needed", target):
            output_of("patchelf", "--add-needed", UNWINDER, target)
        folders = (f"$ORIGIN/{os.path.relpath(folder, target.parent)}" for folder in self._search_paths[target])
        output_of("patchelf", "--set-rpath", ":".join(folders), target)
        # Each step above leaves a dead copy of the table of names in the file, and this one doubles that table.
        output_of("patchelf", "--rename-dynamic-symbols", renames, target)
