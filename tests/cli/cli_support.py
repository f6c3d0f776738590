"""Runs ingotexec on tiny generated models."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx.parser

import onnx

INGOTEXEC = Path(os.environ.get("INGOTEXEC", Path(__file__).parents[2] / "build/bin/ingotexec")).resolve()
QUICK = ("--iterations=1", "--duration=0", "--warmUp=0")


@dataclass
class Result:
    status: int
    log: str

    def lines(self, severity):
        marker = f"] [{severity}] "
        return [line.split(marker, 1)[1] for line in self.log.splitlines() if marker in line]


def ingotexec(*flags):
    done = subprocess.run([INGOTEXEC, *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    return Result(done.returncode, done.stdout)


def passes(*flags):
    result = ingotexec(*QUICK, *flags)
    assert result.status == 0, result.log
    assert result.log.splitlines()[-1].startswith("&&&& PASSED Ingot.ingotexec")
    return result


def fails(*flags):
    result = ingotexec(*QUICK, *flags)
    assert result.status == 1, result.log
    assert result.log.splitlines()[-1].startswith("&&&& FAILED Ingot.ingotexec")
    assert len(result.lines("E")) == 1, result.log
    return result


def outputs(*flags):
    """The exported outputs by name, as nested lists of exactly the numbers in the JSON."""
    passes(*flags, "--exportOutput=outputs.json")
    return {
        each["name"]: np.array(each["values"], object)
        .reshape([int(extent) for extent in each["dimensions"].split("x") if extent])
        .tolist()
        for each in json.loads(Path("outputs.json").read_text())
    }


def model(graph, file="model.onnx", rename=None):
    """Saves a graph given in ONNX's text syntax, and returns the flag that builds it."""
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')
    rename = rename or {}
    for value in [*proto.graph.input, *proto.graph.output]:
        value.name = rename.get(value.name, value.name)
    for node in proto.graph.node:
        node.name = f"{node.op_type}_of_{node.output[0]}"
        node.input[:] = [rename.get(name, name) for name in node.input]
        node.output[:] = [rename.get(name, name) for name in node.output]
    onnx.save(proto, file)
    return f"--onnx={file}"


def dense():
    """y = relu(x @ w), with a dynamic batch."""
    return model("""(float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 2, 3, -4, 5, 6}> {
        product = MatMul(x, w)
        y = Relu(product)
    }""")


def identity(dtype, shape="[N]"):
    return model(f"({dtype}{shape} x) => ({dtype}{shape} y) {{ y = Identity(x) }}")


def npy(file, values, dtype=np.float32):
    np.save(file, np.asarray(values, dtype))
    return file
