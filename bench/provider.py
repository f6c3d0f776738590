"""Times the reference networks through ONNX Runtime with Ingot's provider, and in Ingot alone, on a GPU.

Both run in FP16 from Python, on PyTorch's tensors, and wait for each run. It needs the wheel.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import torch

import harness
import ingot
import ingot.onnxruntime
from cases import REFERENCE_NETWORKS, Case, Workspace


def median_us(call: Callable[[], object]) -> float:
    times = []
    for _ in range(1000):
        start = time.perf_counter()
        call()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times)


def measure(workspace: Workspace, case: Case, folder: str) -> None:
    inputs = {name: torch.from_numpy(np.load(file)).cuda() for name, file in workspace.inputs(case).items()}
    expected = {name: torch.from_numpy(np.load(file)).cuda() for name, file in workspace.outputs(case).items()}
    outputs = {name: torch.empty_like(each) for name, each in expected.items()}
    shapes = ",".join(f"{name}:{'x'.join(map(str, each.shape))}" for name, each in inputs.items())
    options = {f"trt_profile_{end}_shapes": shapes for end in ("min", "opt", "max")}
    options |= {"trt_fp16_enable": "1", "trt_timing_cache_enable": "1", "trt_timing_cache_path": folder}
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    model = workspace.model(case.network)
    session = onnxruntime.InferenceSession(model, settings, [(ingot.onnxruntime.NAME, options)], enable_fallback=0)
    binding = session.io_binding()
    for bind, tensors in (binding.bind_input, inputs), (binding.bind_output, outputs):
        for name, each in tensors.items():
            bind(name, "cuda", 0, np.dtype(str(each.dtype).removeprefix("torch.")), each.shape, each.data_ptr())
    through_us = median_us(lambda: session.run_with_iobinding(binding))
    error = max(float((outputs[name] - each).norm() / each.norm()) for name, each in expected.items())

    profile = {name: tuple(each.shape) for name, each in inputs.items()}
    engine = ingot.Engine.build(model, precision="fp16", profiles=profile, timing_cache=f"{folder}/ingot.timing")
    context = engine.context()

    def run_alone() -> None:
        context.enqueue(inputs, outputs)
        context.wait()

    alone_us = median_us(run_alone)
    harness.print_row(case, f"{alone_us:.0f}", f"{through_us:.0f}", f"{through_us - alone_us:+.0f}", f"{error:.1e}")


def main() -> int:
    workspace = Workspace(harness.argument_parser(__doc__).parse_args().work)
    cases = [Case(network, 1) for network in REFERENCE_NETWORKS]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda case: harness.export(workspace, [case], 2), cases))
    ingot.onnxruntime.register()
    harness.print_heading("ONNX Runtime's provider", "Case", "Ingot alone, us", "Provider, us", "Difference", "Error")
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            measure(workspace, case, folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
