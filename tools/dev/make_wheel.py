"""Builds the extension modules for one Python, and packs them with the package and its libraries into a wheel."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import nanobind
import tomllib

from binaries import Binaries, output_of
from bundle import CPU_BACK_END, PRODUCT, ROOT, SERVER

PLATFORM = "manylinux_2_28_x86_64"
# Where NVIDIA's wheels put their libraries. Those for CUDA 12 have a folder each.
NVIDIA_FOLDERS = ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "nvidia/cublas/lib", "nvidia/cudnn/lib"]


def build_extensions(python: str, build: Path, environment: Path) -> tuple[Path, str]:
    """Returns their folder and the wheel's tag. From 3.12 on, one build serves every Python."""
    minor = int(output_of(python, "-c", "import sys; print(sys.version_info.minor)"))
    folder = build / f"python3.{minor}"
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_COMPILER": environment / "bin/x86_64-conda-linux-gnu-g++",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "Ingot_DIR": build / "lib/cmake/Ingot",
        "Python_EXECUTABLE": python,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    output_of("cmake", "--fresh", "-S", ROOT / "python", "-B", folder, "-G", "Ninja", *definitions)
    subprocess.run(["cmake", "--build", folder], check=True, stdout=sys.stderr)
    is_stable = any(folder.glob("_core.abi3.so"))
    return folder, f"cp312-abi3-{PLATFORM}" if is_stable else f"cp3{minor}-cp3{minor}-{PLATFORM}"


def write_stub(python: str, folder: Path, stub: Path) -> None:
    """The generator is pure Python, so the wheel's own Python can borrow it from this one."""
    generator = Path(nanobind.__file__).with_name("stubgen.py")
    program = f"import runpy, sys; sys.path.append({str(generator.parents[1])!r})"
    program += f"; runpy.run_path({str(generator)!r}, run_name='__main__')"
    output_of(python, "-c", program, "--quiet", "--import", folder, "--module", stub.stem, "--output-file", stub)


def write_metadata(folder: Path, project: dict[str, Any], tag: str) -> None:
    lines = ["Metadata-Version: 2.4", f"Name: {project['name']}", f"Version: {project['version']}"]
    lines += [f"Summary: {project['description']}", f"License-Expression: {project['license']}"]
    lines += [f"Requires-Python: {project['requires-python']}", "Description-Content-Type: text/markdown"]
    lines += [f"Requires-Dist: {each}" for each in project["dependencies"]]
    for extra, requirements in project["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}", *(f'Requires-Dist: {each}; extra == "{extra}"' for each in requirements)]
    groups = {"console_scripts": project["scripts"], **project["entry-points"]}

    (folder / "licenses").mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", folder / "licenses")
    (folder / "METADATA").write_text("\n".join([*lines, "", (ROOT / project["readme"]).read_text()]))
    (folder / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: ingot\nRoot-Is-Purelib: false\nTag: {tag}\n")
    with (folder / "entry_points.txt").open("w") as file:
        for group, entries in groups.items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), sep="\n", file=file)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev wheel", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", default=sys.executable, help="the Python to build for; it needs its headers")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--environment", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    built, tag = build_extensions(arguments.python, arguments.build, arguments.environment)

    with tempfile.TemporaryDirectory() as scratch:
        site, package = Path(scratch), Path(scratch) / "ingot"
        shutil.copytree(ROOT / "python/ingot", package, ignore=shutil.ignore_patterns("__pycache__"))
        binaries = Binaries(arguments.environment, package / "lib")
        for pattern, place in {"_core.*.so": package, "_bindings.*.so": package / "tensorrt"}.items():
            module = next(built.glob(pattern))
            binaries.add(module, place / module.name)
        write_stub(arguments.python, built, package / "tensorrt/_bindings.pyi")
        for file in [*PRODUCT, CPU_BACK_END, SERVER]:
            binaries.add(arguments.build / file, package / file, [site / folder for folder in NVIDIA_FOLDERS])
        binaries.write()
        write_metadata(site / f"ingot-{project['version']}.dist-info", project, tag)
        arguments.folder.mkdir(parents=True, exist_ok=True)
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", arguments.folder, site)
    print(arguments.folder / f"ingot-{project['version']}-{tag}.whl")


if __name__ == "__main__":
    main()
