"""The grammar, and mistakes that must be caught before a build starts."""

import re
from pathlib import Path

import numpy as np
import pytest

from cli_support import Result, dense, fails, identity, ingotexec, model, npy, outputs, passes


@pytest.mark.parametrize("flags", [[], ["--help"], ["-h"]])
def test_help(flags):
    result = ingotexec(*flags)
    assert result.status == 0
    assert "--onnx=FILE" in result.log
    assert "TensorRT" not in result.log


def test_version():
    release = re.search(r'\nversion = "(.*)"', (Path(__file__).parents[2] / "pyproject.toml").read_text())[1]
    assert ingotexec("--version") == Result(0, f"ingotexec {release}\n")


def test_the_manual_covers_every_flag():
    manual = (Path(__file__).parents[2] / "docs/ingotexec.md").read_text()
    flags = re.findall(r"^  (--\w+)", ingotexec("--help").log, re.MULTILINE)
    assert len(flags) > 40
    assert [flag for flag in flags if not re.search(rf"`{flag}\b", manual)] == []


MISTAKES = {
    "--saveEngin=a": ["Unknown option: --saveEngin=a", "--saveEngine=FILE"],
    "--FP16": ["Unknown option", "nearest is --fp16"],
    "-fp16": ["Unknown option", "nearest is --fp16"],
    "other.onnx": ["Unknown option: other.onnx", "--onnx=FILE"],
    "--saveEngine": ["--saveEngine needs a value"],
    "--fp16=0": ["--fp16 takes no value"],
    "--iterations=1.5": ["--iterations", '"1.5" is not a whole number'],
    "--duration=nan": ["--duration", '"nan" is not a number'],
    "--builderOptimizationLevel=6": ["from 0 to 5"],
    "--percentile=50,101": ['"101"', "from 0 to 100"],
    "--device=tpu": ["--device", "tpu"],
    "--batch=8": ["--batch is not supported", "--shapes"],
    "--memPoolSize=scratch:1": ['"scratch" is not one of workspace'],
    "--memPoolSize=workspace:lots": ["--memPoolSize", "is not a number"],
    "--tacticSources=CUDNN": ["+CUDNN or -CUDNN"],
    "--inputIOFormats=fp16:hwc8": ["does not allow chw"],
    "--inputIOFormats=fp16:chw,fp16:chw": ["2 entries", "1 in the model's order"],
    "--calibData=samples": ["needs --int8"],
    "--int8 --calibData=absent": ["absent", "not a folder"],
    "--int8 --maxError=0.1": ["--calibData"],
    "--int8 --calibMethod=best": ["entropy", "percentile"],
    "--plugins=absent.so": ["absent.so", "No such file"],
    "--shapes=image:1x2": ['unknown name "image"', 'has "x"'],
    "--shapes=1x2": ["write x:1x2"],
    "--shapes=x:1x2,x:2x2": ["given twice"],
    "--shapes=x:1x2x3": ["1x2x3", "?x2"],
    "--shapes=x:1x5": ["1x5", "?x2"],
    "--shapes=x:-1x2": ['"-1x2" is not a shape'],
    "--shapes=x:99999999999999999999x2": ["is not a shape"],
    "--minShapes=x:4x2 --optShapes=x:2x2 --maxShapes=x:8x2": ["min 4x2, opt 2x2", "min <= opt <= max"],
    "--minShapes=x:1x2 --maxShapes=x:4x2 --shapes=x:5x2": ["5x2", "1x2 to 4x2"],
    "--profile=1 --optShapes=x:1x2": ["profile 0 has no shapes"],
    "--useProfile=1": ["the last profile is 0"],
    "--loadInputs=x:absent.bin": ["absent.bin", "No such file"],
    "--loadInputs=x:absent.npy": ["absent.npy", "No such file"],
    "--loadInputs=x:short.bin": ["short.bin holds 5 bytes", "takes 8 bytes"],
    "--loadInputs=x:flat.npy": ["flat.npy", "shape 2 ", "?x2"],
    "--loadInputs=x:integers.npy": ["integers.npy holds"],
    "--loadInputs=x:row.npy --shapes=x:3x2": ["1x2", "3x2"],
    "--loadRefOutputs=y:absent.npy": ["absent.npy", "No such file"],
    "--saveEngine=absent/a.engine": ["absent/a.engine", "No such file"],
    "--saveEngine=model.onnx": ["it is the model"],
    "--exportOutput=.": ["Is a directory"],
}


@pytest.mark.parametrize("flags", MISTAKES)
def test_a_mistake_is_explained_before_building(flags):
    Path("short.bin").write_bytes(bytes(5))
    npy("flat.npy", [1, 2])
    npy("row.npy", [[1, 2]])
    npy("integers.npy", [[1, 2]], np.int64)
    result = fails(dense(), *flags.split())
    for words in MISTAKES[flags]:
        assert words in result.lines("E")[0]
    assert "Building" not in result.log


def test_a_model_is_required():
    assert "Model missing or format not recognized" in fails("--fp16").log


def test_a_damaged_model_fails_and_leaves_no_engine():
    Path("page.onnx").write_text("<html>Not found</html>")
    assert "Failed to parse onnx file" in fails("--onnx=page.onnx", "--saveEngine=a.engine").log
    assert not Path("a.engine").exists()


def test_harmless_trtexec_flags_get_a_note():
    result = passes(dense(), "--useSpinWait", "--explicitBatch", "--useCudaGraph", "--separateProfileRun")
    assert [line.split()[0] for line in result.lines("W") if "no effect" in line] == [
        "--useSpinWait",
        "--explicitBatch",
    ]


@pytest.mark.parametrize("name", ["in:0", "'in:0'", "in*", "*"])
def test_names_and_paths_may_hold_colons(name):
    flag = model("(float[N] x) => (float[N] y) { y = Neg(x) }", rename={"x": "in:0"})
    file = npy("a.npy" if "*" in name else "a:b.npy", [1, 2])
    assert outputs(flag, f"--shapes={name}:2", f"--loadInputs={name}:{file}") == {"y": [-1, -2]}


def test_an_exact_name_wins_over_a_star():
    flag = model("(float[A] a, float[B] b) => (float[C] y) { y = Concat<axis = 0>(a, b) }")
    assert len(outputs(flag, "--shapes=b:5,*:2")["y"]) == 7


@pytest.mark.parametrize("shape", ["scalar", ""])
def test_a_scalar_shape(shape):
    assert outputs(identity("float", ""), f"--shapes=x:{shape}", f"--loadInputs=x:{npy('x.npy', 1.5)}") == {"y": 1.5}
