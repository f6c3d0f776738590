"""Copies a build into a folder that runs anywhere: bin/, include/, and lib/ with the libraries that they link to.

NVIDIA's libraries are opened at run time and never linked, so they stay out.
"""

import argparse
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def copy_binary(source: Path, folder: Path, environment: Path) -> None:
    """Copies `source` stripped, then each library that it needs from the environment."""
    target = folder / source.name
    folder.mkdir(parents=True, exist_ok=True)
    output_of("x86_64-conda-linux-gnu-strip", "--strip-unneeded", "-o", target, source.resolve())
    output_of("patchelf", "--set-rpath", "$ORIGIN/../lib", target)
    for name in output_of("patchelf", "--print-needed", target).split():
        library = environment / "lib" / name
        if library.exists() and not (folder.parent / "lib" / name).exists():
            copy_binary(library, folder.parent / "lib", environment)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-cpu", action="store_true", help="leave out the CPU back end, which is most of the size")
    parser.add_argument(
        "--tests", action="store_true", help="add the GPU tests, and ONNX's node tests with their runner"
    )
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--environment", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    files = ["bin/ingotexec", "lib/libingot.so", "lib/libingot_cuda.so"]
    files += [] if arguments.no_cpu else ["lib/libingot_cpu.so"]
    files += ["bin/ingot-gpu-tests", "bin/ingot-conformance"] if arguments.tests else []
    for file in files:
        copy_binary(arguments.build / file, (arguments.folder / file).parent, arguments.environment)
    shutil.copytree(ROOT / "include", arguments.folder / "include", dirs_exist_ok=True)
    shutil.copy(ROOT / "LICENSE", arguments.folder)
    if arguments.tests:
        data = next(arguments.environment.glob("lib/python3*/site-packages/onnx/backend/test/data"))
        shutil.make_archive(str(arguments.folder / "node-tests"), "gztar", data, "node")

    size = sum(file.stat().st_size for file in arguments.folder.rglob("*") if file.is_file())
    print(f"{arguments.folder}: {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
