"""Quantises sweep.py's architectures, by Ingot's calibration and by ONNX Runtime's, and runs both in Ingot.

Each must stay about as close to FP32 as ONNX Runtime does on its own quantised model. The weights are seeded and the
samples are the test's own input, so this checks the compiler and not the accuracy. Other flags go to each build.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization

import onnx
from sweep import cached, examine_all, named, prepare

# isort: split
from onnx_folders import INGOTEXEC

# Calibrated tensors that may be negative have half the steps of ONNX Runtime's asymmetric ones.
MOST_ERROR_RATIO = {"Q/DQ": 1.5, "calibrated": 2}


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, image):
        self.left = [{"image": image}]

    def get_next(self):
        return self.left.pop() if self.left else None


def run_ingot(folder, model, image, flags):
    """The first output."""
    shape = "x".join(map(str, image.shape))
    command = [INGOTEXEC, f"--onnx={model}", f"--shapes=image:{shape}", "--loadInputs=image:image.npy", *flags]
    once = ["--iterations=1", "--duration=0", "--warmUp=0", "--dumpRawBindingsToFile"]
    done = subprocess.run([*command, *once], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0 or "Dropped the tactic" in done.stdout:
        raise RuntimeError(" ".join(line for line in done.stdout.splitlines() if "[E]" in line or "[W]" in line))
    name = onnx.load(model, load_external_data=False).graph.output[0].name
    return np.fromfile(next(folder.glob(f"{name}.output.*")), np.float32)


def errors_of(source, folder, flags):
    image, expected = (
        onnx.numpy_helper.to_array(onnx.load_tensor(source / f"test_data_set_0/{kind}_0.pb"))
        for kind in ("input", "output")
    )
    np.save(folder / "image.npy", image)
    model, quantised = source / "model.onnx", folder / "quantised.onnx"
    quantization.quantize_static(
        model, quantised, OneSample(image), per_channel=True, op_types_to_quantize=["Conv", "MatMul", "Gemm"]
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    results = {
        "peer": onnxruntime.InferenceSession(quantised, options).run(None, {"image": image})[0],
        "Q/DQ": run_ingot(folder, quantised, image, flags),
        "calibrated": run_ingot(folder, model, image, ["--best", "--calibData=image.npy", *flags]),
    }
    return {key: np.linalg.norm(y.ravel() - expected.ravel()) / np.linalg.norm(expected) for key, y in results.items()}


def examine(architecture, flags):
    try:
        with tempfile.TemporaryDirectory() as folder:
            errors = errors_of(cached(prepare, architecture, name=architecture.name), Path(folder), flags)
    except Exception as error:
        return False, f"FAILED {architecture.name}: {str(error)[:600]}"
    right = all(errors[key] <= ratio * errors["peer"] for key, ratio in MOST_ERROR_RATIO.items())
    figures = ", ".join(f"{key} {error:.3f}" for key, error in errors.items())
    return right, f"{'passed' if right else 'WRONG '} {architecture.name}: {figures}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", help="parts of the names to run; by default all but the detectors")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments, flags = parser.parse_known_args()
    chosen = [each for each in named(arguments.names) if not each.detects]
    return examine_all(chosen, arguments.jobs, examine, flags)


if __name__ == "__main__":
    sys.exit(main())
