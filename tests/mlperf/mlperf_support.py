"""Runs ingot-mlperf on the CPU, for a fraction of a second at a time."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx.parser

import onnx
from onnx_folders import INGOTEXEC, ingotexec

HARNESS = INGOTEXEC.with_name("ingot-mlperf")
SCENARIOS = ["Offline", "Server", "SingleStream", "MultiStream"]
# The latency is loose enough for a busy machine.
SHORT_CONF = """*.*.min_duration = 100
*.Offline.min_query_count = 1
*.Server.target_latency = 2000
"""


@dataclass
class Run:
    status: int
    log: str

    def lines(self, severity):
        return re.findall(rf"^\[.*?\] \[{severity}\] (.*)", self.log, re.MULTILINE)

    def batches(self):
        return {int(size): int(count) for count, size in re.findall(r"(\d+) batches of size (\d+)", self.log)}


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    return Run(done.returncode, done.stdout)


def passes(*flags):
    result = run(HARNESS, *flags)
    assert result.status == 0, result.log
    assert result.log.splitlines()[-1].startswith("&&&& PASSED")
    return result


def fails(*flags):
    result = run(HARNESS, *flags)
    assert result.status == 1, result.log
    assert result.log.splitlines()[-1].startswith("&&&& FAILED")
    return result


def prepare(*arguments):
    return run(sys.executable, HARNESS.with_name("ingot-mlperf-prepare"), "out", *arguments)


def save_model(file, graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, file)
    return file


def build(model, engine, *flags):
    ingotexec(f"--onnx={model}", f"--saveEngine={engine}", "--device=cpu", "--skipInference", *flags)
    return engine


def logged(key, file="mlperf_log_detail.txt"):
    """A value from LoadGen's own log."""
    line = next(line for line in Path(file).read_text().splitlines() if f'"key": "{key}"' in line)
    return json.loads(line.removeprefix(":::MLLOG"))["value"]


def response_list(dtype):
    """From LoadGen's accuracy log, in the order of the samples."""
    entries = json.loads(Path("mlperf_log_accuracy.json").read_text())
    by_sample = {entry["qsl_idx"]: np.frombuffer(bytes.fromhex(entry["data"]), dtype) for entry in entries}
    return [by_sample[index] for index in range(len(by_sample))]


def responses(dtype):
    return np.array(response_list(dtype))
