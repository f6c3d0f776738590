"""Shows that ten times the size costs at most 15 times the time and the memory, for each kind of model."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx.parser

import harness
import onnx
from onnx import helper, numpy_helper

LIMIT = 15


def parse(graph: str, functions: str = "") -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21, "local" : 1]> g {graph} {functions}')


def deep_model(count: int) -> onnx.ModelProto:
    """Residual blocks of ten nodes, with weights of their own and the shape arithmetic that exporters leave."""
    generator, nodes, x = np.random.default_rng(0), [], "x"
    weights = [numpy_helper.from_array(np.ones(16, np.float32), "gain")]
    for block in range(count // 10):
        w, b = f"w{block}", f"b{block}"
        for name, shape in (w, (16, 16)), (b, (16,)):
            weights.append(numpy_helper.from_array(generator.normal(0, 0.25, shape).astype(np.float32), name))
        steps: list[tuple[str, list[str | int]]] = [
            ("Shape", [x]), ("MatMul", [x, w]), ("Add", [1, b]), ("Sigmoid", [2]), ("Mul", [2, 3]), ("Transpose", [4]),
            ("Transpose", [5]), ("Reshape", [6, 0]), ("Add", [7, x]), ("LayerNormalization", [8, "gain"]),
        ]  # fmt: skip
        for index, (kind, inputs) in enumerate(steps):
            names = [each if isinstance(each, str) else f"t{block}_{each}" for each in inputs]
            x = f"t{block}_{index}"
            nodes.append(helper.make_node(kind, names, [x]))
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 16]) for name in ("x", x))
    graph = helper.make_graph(nodes, "deep", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def cropped_skips(blocks: int) -> onnx.ModelProto:
    """As in WaveNet, each block's input is cut to the length that its unpadded convolution leaves."""
    body = "".join(
        f"""c{i} = Conv<dilations = [{2 ** (i % 4)}]>(x{i}, w) length{i} = Shape<start = 2>(c{i})
            from{i} = Neg(length{i})
            skip{i} = Slice(x{i}, from{i}, end, axis) x{i + 1} = Add(c{i}, skip{i}) """
        for i in range(blocks)
    )
    constants = f"float[2, 2, 2] w = {{1, 0, 0, 1, 0, 1, 1, 0}}, int64[1] end = {{{2**63 - 1}}}, int64[1] axis = {{2}}"
    return parse(f"(float[B, 2, T] x0) => (x{blocks}) <{constants}> {{ {body} }}")


def centre_crops(blocks: int) -> onnx.ModelProto:
    """As in the original U-Net, each skip loses half of the difference at either end."""
    body = "".join(
        f"""c{i} = Conv(x{i}, w) small{i} = Shape<start = 2>(c{i}) large{i} = Shape<start = 2>(x{i})
            gap{i} = Sub(large{i}, small{i}) from{i} = Div(gap{i}, two) to{i} = Add(from{i}, small{i})
            skip{i} = Slice(x{i}, from{i}, to{i}, axes) x{i + 1} = Add(c{i}, skip{i}) """
        for i in range(blocks)
    )
    constants = "float[1, 1, 3, 3] w = {1, 0, 1, 0, 1, 0, 1, 0, 1}, int64 two = {2}, int64[2] axes = {2, 3}"
    return parse(f"(float[B, 1, H, W] x0) => (x{blocks}) <{constants}> {{ {body} }}")


def unnamed_dimensions(count: int) -> onnx.ModelProto:
    """Any of them might be 1, and so broadcast."""
    inputs = ", ".join(f"float[?, ?, ?, ?] x{i}" for i in range(count))
    body = "".join(f"s{i + 1} = {('Add', 'Mul')[i % 2]}(s{i}, x{i}) " for i in range(count))
    return parse(f"({inputs}) => (y) {{ s0 = Neg(x0) {body} y = Flatten(s{count}) }}")


def appends(trips: int) -> onnx.ModelProto:
    """To a sequence, whose items differ in length."""
    return parse(f"""(float[4, 64] x) => (y) <int64 trips = {{{trips}}}, int64[1] zero = {{0}},
        int64[1] four = {{4}}> {{
        none = SequenceEmpty()
        all = Loop(trips, "", none) <body = trip (int64 i, bool go, seq(float[]) list)
            => (bool go, seq(float[]) longer) {{
            end = Mod(i, four) item = Slice(x, zero, end) longer = SequenceInsert(list, item)
        }}>
        y = ConcatFromSequence<axis = 0>(all)
    }}""")


def causal_attention(tokens: int) -> onnx.ModelProto:
    """With its mask made as PyTorch's exporter makes it."""
    return parse(f"""(float[1, 1, {tokens}, 8] x) => (y) <int64[2] square = {{{tokens}, {tokens}}}, bool yes = {{1}},
        float zero = {{0}}, float never = {{-inf}}> {{
        all = Expand(yes, square) seen = Trilu<upper = 0>(all) mask = Where(seen, zero, never)
        keys = Transpose<perm = [0, 1, 3, 2]>(x) scores = MatMul(x, keys) masked = Add(scores, mask)
        shares = Softmax(masked) y = MatMul(shares, x)
    }}""")


def past_the_limit(millions: int) -> onnx.ModelProto:
    """Functions that call each other a hundred times."""
    calls = {"A": ("Sin", 100), "B": ("local.A", 100), "C": ("local.B", 100), "D": ("local.C", millions)}
    functions = "".join(
        f"""<domain: "local", opset_import: ["" : 21, "local" : 1]>
            {name} (t0) => (t{count}) {{ {" ".join(f"t{i + 1} = {callee}(t{i})" for i in range(count))} }}"""
        for name, (callee, count) in calls.items()
    )
    return parse("(float[1] x) => (y) { y = local.D(x) }", functions)


@dataclass(frozen=True)
class Kind:
    make: Callable[[int], onnx.ModelProto]
    size: int
    runs: bool = False
    is_refused: bool = False


KINDS = (
    Kind(deep_model, 5_000),
    Kind(cropped_skips, 10),
    Kind(centre_crops, 10),
    Kind(unnamed_dimensions, 10),
    Kind(appends, 5_000, runs=True),
    Kind(causal_attention, 800, runs=True),
    Kind(past_the_limit, 2, is_refused=True),
)


def run_once(command: list[str | Path], folder: str) -> tuple[int, float, float]:
    """Its status, seconds and peak MiB. The peak is polled, since wait4() would count this process's memory too."""
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            for kib in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                peak = int(kib) / 1024
            time.sleep(0.002)
    return child.returncode, time.perf_counter() - start, peak


def cost(ingotexec: Path, kind: Kind, size: int) -> tuple[float, float]:
    """The seconds and the peak MiB of a whole process, at the best of three."""
    flags = ["--iterations=1", "--warmUp=0", "--duration=0"] if kind.runs else ["--skipInference"]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(kind.make(size), Path(folder) / "model.onnx")
        status, seconds, peak = min(
            run_once([ingotexec, "--device=cpu", "--onnx=model.onnx", *flags], folder) for _ in range(3)
        )
    if (status != 0) != kind.is_refused:
        raise harness.Failure(f"{kind.make.__name__} of size {size} ended with status {status}")
    return seconds, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ingotexec", type=harness.absolute_path, default=harness.ROOT / "build/bin/ingotexec")
    ingotexec, worst = parser.parse_args().ingotexec, 0.0
    harness.print_heading("Growth", "Kind", "Sizes", "Time, s", "Memory, MiB", "Growth of time", "Of memory")
    for kind in KINDS:
        (time_1, memory_1), (time_10, memory_10) = (cost(ingotexec, kind, kind.size * each) for each in (1, 10))
        growth = time_10 / time_1, memory_10 / memory_1
        cells = f"{kind.size}, {10 * kind.size}", f"{time_1:.2f}, {time_10:.2f}", f"{memory_1:.0f}, {memory_10:.0f}"
        harness.print_row(kind.make.__name__, *cells, *(f"{each:.1f}x" for each in growth))
        worst = max(worst, *growth)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
