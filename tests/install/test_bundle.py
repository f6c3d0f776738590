"""A bundle, after it has been moved, serves a program that is built outside the project."""

import shlex
import subprocess

import numpy as np
import pytest

import onnx
from onnx_folders import INGOTEXEC, ROOT, parse

COMPILER = ROOT / ".env/bin/x86_64-conda-linux-gnu-g++"
PROJECT = f"""cmake_minimum_required(VERSION 3.16)
project(User CXX)
find_package(Ingot 0.1 REQUIRED)
add_executable(run_model "{ROOT}/examples/run_model.cpp")
target_link_libraries(run_model Ingot::ingot)
"""

pytestmark = pytest.mark.skipif(INGOTEXEC != ROOT / "build/bin/ingotexec", reason="only the plain build is bundled")


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(ROOT / "dev", "bundle", folder / "made")
    return (folder / "made").rename(folder / "moved")


def check_program(folder):
    onnx.save(parse("(float[N] x) => (float[N] y) { y = Neg(x) }"), folder / "model.onnx")
    np.save(folder / "x.npy", np.float32([-7, 2]))
    assert run("./run_model", "model.onnx", "engine", "x.npy", cwd=folder, env={}) == "y: 7 -2\n"
    refused = subprocess.run(
        ["./run_model", "absent.onnx", "engine"], cwd=folder, env={}, capture_output=True, text=True
    )
    assert refused.returncode == 1
    assert "absent.onnx" in refused.stderr


def test_cmake_finds_it(bundle, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={bundle}", f"-DCMAKE_CXX_COMPILER={COMPILER}", ".", cwd=tmp_path)
    run("ninja", cwd=tmp_path)
    check_program(tmp_path)


def test_pkg_config_finds_it(bundle, tmp_path):
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", bundle / "lib/pkgconfig/ingot.pc"))
    run(COMPILER, "-std=c++20", ROOT / "examples/run_model.cpp", "-o", tmp_path / "run_model", *flags)
    check_program(tmp_path)


def test_it_has_the_server(bundle):
    assert "--model-repository" in run(bundle / "bin/ingot-serve", "--help", env={})


def test_it_has_the_mlperf_harness(bundle):
    assert "--gpu_engines" in run(bundle / "bin/ingot-mlperf", "--help", env={})
    assert "--synthetic" in run(bundle / "bin/ingot-mlperf-prepare", "--help")


def test_the_library_exports_only_what_its_headers_declare(bundle):
    headers = "".join(file.read_text() for file in (bundle / "include/ingot").iterdir())
    symbols = run(COMPILER.with_name("x86_64-conda-linux-gnu-nm"), "-DCj", "--defined-only", bundle / "lib/libingot.so")
    names = [symbol.partition("(")[0].replace("[abi:cxx11]", "") for symbol in symbols.splitlines()]
    assert "ingot::Engine::build" in names
    assert [name for name in names if not name.startswith("ingot") or f"{name.split('::')[-1]}(" not in headers] == []
