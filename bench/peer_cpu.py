"""ONNX Runtime and OpenVINO on the CPU, with every optimisation on."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROUND_S = 1.0
SETTLE_S = 0.2  # Idle thread pools spin for a while before they sleep.

Timer = Callable[[float], float]


def make_timer(run: Callable[[], object]) -> Timer:
    def timer(seconds: float) -> float:
        run()
        times: list[float] = []
        while len(times) < 3 or sum(times) < seconds:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times)

    return timer


# Each imports its own library, so that neither is charged for the other's memory.
def onnx_runtime(model: Path, files: dict[str, Path], threads: int) -> Timer:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = {name: np.load(file) for name, file in files.items()}
    return make_timer(lambda: session.run(None, inputs))


def open_vino(model: Path, files: dict[str, Path], threads: int) -> Timer:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Or importing OpenVINO reports to Intel.
    import openvino

    core = openvino.Core()
    inputs = {name: np.load(file) for name, file in files.items()}
    graph = core.read_model(model)
    graph.reshape({name: list(value.shape) for name, value in inputs.items()})
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return make_timer(lambda: request.infer(inputs, share_inputs=True, share_outputs=True))
