"""Copies a build into a folder that runs anywhere: bin/, include/, and lib/ with the libraries that they link to.

NVIDIA's libraries are opened at run time and never linked, so they stay out.
"""

import argparse
import shutil
from pathlib import Path

from binaries import Binaries

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = ["ingot", "ingot_core", "ingot_cuda", "ingot_nvinfer8", "ingot_nvinfer10", "ingot_onnxruntime", "nvinfer"]
PRODUCT = ["bin/ingotexec", *(f"lib/lib{name}.so" for name in LIBRARIES)]
HARNESS, HARNESS_SCRIPT = "bin/ingot-mlperf", "bin/ingot-mlperf-prepare"
CPU_BACK_END, SERVER = "lib/libingot_cpu.so", "bin/ingot-serve"
TESTS = [
    "bin/ingot-gpu-tests",
    "bin/ingot-conformance",
    "bin/ingot-load",
    "bin/ingot-nvinfer-overhead",
    "bin/ingot-shapes",
    "bin/test_nvinfer",
]


def copy_development_files(build: Path, folder: Path) -> None:
    for source in (ROOT / "include", ROOT / "nvinfer/include"):
        shutil.copytree(source, folder / "include", dirs_exist_ok=True)
    for name in ("lib/cmake", "lib/pkgconfig"):
        shutil.copytree(build / name, folder / name, dirs_exist_ok=True)
    for link in [*build.glob("bin/*"), *build.glob("lib/*")]:
        if link.is_symlink():
            copy = folder / link.relative_to(build)
            copy.unlink(missing_ok=True)
            copy.symlink_to(link.readlink())


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-cpu", action="store_true", help="leave out the CPU back end, which is most of the size")
    parser.add_argument("--no-serve", action="store_true", help="leave out ingot-serve, with gRPC and OpenSSL")
    parser.add_argument(
        "--tests", action="store_true", help="add the GPU tests, and ONNX's node tests with their runner"
    )
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--environment", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder

    binaries = Binaries(arguments.environment, folder / "lib")
    optional = {
        CPU_BACK_END: not arguments.no_cpu,
        SERVER: not arguments.no_serve,
        **dict.fromkeys(TESTS, arguments.tests),
    }
    for file in [*PRODUCT, HARNESS, *(name for name, is_wanted in optional.items() if is_wanted)]:
        binaries.add(arguments.build / file, folder / file)
    binaries.write()
    shutil.copy(arguments.build / HARNESS_SCRIPT, folder / HARNESS_SCRIPT)
    copy_development_files(arguments.build, folder)
    shutil.copy(ROOT / "LICENSE", folder)
    if arguments.tests:
        data = next(arguments.environment.glob("lib/python3*/site-packages/onnx/backend/test/data"))
        shutil.make_archive(str(folder / "node-tests"), "gztar", data, "node")

    size = sum(file.lstat().st_size for file in folder.rglob("*") if file.is_file())
    print(f"{folder}: {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
