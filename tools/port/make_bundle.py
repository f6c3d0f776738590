"""Copies a cross build into BUILD/bundle, which runs anywhere: make_bundle.py aarch64|windows BUILD LIBRARIES."""

import re
import shutil
import sys
from pathlib import Path

from binaries import Binaries, output_of
from bundle import ROOT, copy_development_files

PROGRAMS = "ingotexec", "ingot-conformance"


def copy_for_arm(build: Path, libraries: Path, folder: Path) -> None:
    binaries = Binaries(libraries, folder / "lib", tools="aarch64-conda-linux-gnu")
    own = [file for file in build.glob("lib/*.so") if not file.is_symlink() and "plugin" not in file.name]
    for file in *own, *(build / "bin" / name for name in PROGRAMS):
        binaries.add(file, folder / file.relative_to(build))
    binaries.write()


def needed_dlls(file: Path) -> list[str]:
    return re.findall(r"DLL Name: (\S+)", output_of("x86_64-w64-mingw32-objdump", "--private-headers", file))


def copy_for_windows(build: Path, libraries: Path, folder: Path) -> None:
    for name in "bin", "lib":
        (folder / name).mkdir(parents=True)
    for file in build.glob("lib/*.dll.a"):
        if re.match(r"lib(ingot\.|nv(?!cuda))", file.name):
            shutil.copy(file, folder / "lib")
    waiting = [*build.glob("bin/ingot*.dll"), *build.glob("bin/nv*.dll")]
    waiting += [build / f"bin/{name}.exe" for name in (*PROGRAMS, "trtexec")]
    for file in waiting:
        output_of("x86_64-w64-mingw32-strip", "-o", folder / "bin" / file.name, file)
    # The C runtime's own files are part of Windows.
    others = {file.name.lower(): file for file in libraries.glob("bin/*.dll") if not file.match("api-ms-*")}
    del others["ucrtbase.dll"]
    while waiting:
        found = [others.pop(name.lower()) for name in needed_dlls(waiting.pop()) if name.lower() in others]
        waiting += [Path(shutil.copy(file, folder / "bin")) for file in found]


def main(system: str, build: Path, libraries: Path) -> None:
    folder = build / "bundle"
    shutil.rmtree(folder, ignore_errors=True)
    (copy_for_windows if system == "windows" else copy_for_arm)(build, libraries, folder)
    copy_development_files(build, folder)
    shutil.copy(ROOT / "LICENSE", folder)
    print(f"The bundle is {folder}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
