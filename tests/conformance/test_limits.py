"""Small models that ask for more than docs/operators.md allows are refused within 2 GB and 10 s."""

import resource
import subprocess

import pytest

import onnx
from onnx_folders import INGOTEXEC, parse


def nested(levels):
    body = "y0 = Neg(x)"
    for level in range(levels):
        branches = (
            f"then_branch = a () => (y{level}) {{ {body} }}, else_branch = b () => (z{level}) {{ z{level} = Abs(x) }}"
        )
        body = f"y{level + 1} = If(flag) <{branches}>"
    return f"(float[1] x, bool flag) => (float[1] y{levels}) {{ {body} }}"


def doubling(levels):
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    calls = [f"{header} F{n + 1} (x) => (y) {{ h = local.F{n}(x) y = local.F{n}(h) }}" for n in range(levels)]
    main = f"(float[1] x) => (float[1] y) {{ y = local.F{levels}(x) }}"
    return "\n".join([main, f"{header} F0 (x) => (y) {{ y = Sin(x) }}", *calls])


def filled(size):
    return f"(float x) => (float[A, B] y) <int64[2] shape = {{{size}, {size}}}> {{ y = Expand(x, shape) }}"


CASES = {
    "rank": (f"(float[{', '.join('1' * 17)}] x) => (y) {{ y = Neg(x) }}", "limit"),
    "nesting": (nested(26), "24"),
    "nodes": (doubling(22), "1000000"),
    "list": ("(float[1] x, int64[70000] shape) => (y) { y = Reshape(x, shape) }", "65536"),
    "bytes": (filled(2**30), "limit"),
    "memory": (filled(2**16), "cannot allocate 171798"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_limit_is_named_quickly(tmp_path, case):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    graph, words = CASES[case]
    onnx.save(parse(graph), tmp_path / "model.onnx")
    command = [INGOTEXEC, f"--onnx={tmp_path}/model.onnx", "--device=cpu", "--cpuThreads=2"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert result.returncode == 1
    assert words in result.stderr
