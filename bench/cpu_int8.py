"""The INT8 table of cpu.py: Ingot on a model that ONNX Runtime quantised, and on its own calibration of the original.

Both calibrate by the extremes of the one input that is timed, so the errors check arithmetic and not accuracy.
"""

import dataclasses
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization

import harness
from cases import Case, Workspace
from harness import CORES, Failure, Ingot
from peer import Peer
from peer_cpu import ROUND_S, SETTLE_S

FORMS = ("QDQ", "QOperator")
ERROR_FACTOR = 1.5  # How much further than ONNX Runtime's INT8 Ingot's may be from PyTorch's FP32.


@dataclasses.dataclass(frozen=True)
class QuantisedWorkspace(Workspace):
    form: str

    def model(self, network: str) -> Path:
        return super().model(network).with_name(f"int8-{self.form}.onnx")


class OneSample:
    def __init__(self, files: dict[str, Path]) -> None:
        self.left = [{name: np.load(file) for name, file in files.items()}]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.left.pop() if self.left else None


def quantised_model(workspace: Workspace, case: Case, form: str) -> Path:
    """With u8 activations and i8 weights for each channel, which ONNX Runtime's kernels like best."""
    model = QuantisedWorkspace(workspace.root, form).model(case.network)
    if not model.exists():
        with tempfile.TemporaryDirectory() as folder:
            prepared = Path(folder) / "prepared.onnx"
            quantization.quant_pre_process(workspace.model(case.network), prepared, skip_symbolic_shape=True)
            quantization.quantize_static(
                prepared,
                model,
                OneSample(workspace.inputs(case)),
                quant_format=quantization.QuantFormat[form],
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
            )
    return model


def peer_error(model: Path, workspace: Workspace, case: Case) -> float:
    expected = {name: np.load(file) for name, file in workspace.outputs(case).items()}
    results = onnxruntime.InferenceSession(model).run(list(expected), OneSample(workspace.inputs(case)).get_next())
    pairs = zip(results, expected.values(), strict=True)
    return max(float(np.linalg.norm(got - want) / np.linalg.norm(want)) for got, want in pairs)


def print_network(ingot: Ingot, case: Case, threads: int, rounds: int) -> bool:
    workspace = ingot.workspace
    harness.export(workspace, [case], CORES)
    models = [quantised_model(workspace, case, form) for form in FORMS]
    with ExitStack() as cleanup:
        imported, calibrated, samples = (Path(cleanup.enter_context(tempfile.TemporaryDirectory())) for _ in range(3))
        for name, file in workspace.inputs(case).items():
            (samples / name).mkdir()
            shutil.copy(file, samples / name / "0.npy")
        importer = dataclasses.replace(ingot, workspace=QuantisedWorkspace(workspace.root, FORMS[0]))
        builds = [
            importer.build([case], imported),
            ingot.build([case], calibrated, "--int8", f"--calibData={samples}", "--calibMethod=minmax"),
        ]
        peers = [Peer("peer_cpu.onnx_runtime", model, workspace.inputs(case), threads) for model in models]
        for peer in peers:
            cleanup.callback(peer.close)
            peer.wait_until_ready(ingot.timeout)

        ours, theirs = [], []
        for _ in range(rounds):
            ours.append([ingot.measure(build, case, ROUND_S, f"--cpuThreads={threads}") for build in builds])
            for peer in peers:
                theirs.append(peer.milliseconds(ROUND_S, ingot.timeout))
                time.sleep(SETTLE_S)

    their_error = peer_error(models[0], workspace, case)
    limit = ERROR_FACTOR * their_error
    best = [min(runs, key=lambda run: run.milliseconds) for runs in zip(*ours, strict=True)]
    harness.print_row(
        case.network,
        *(f"{min(theirs[index :: len(FORMS)]):.1f} ms" for index in range(len(FORMS))),
        *(f"{run.milliseconds:.1f} ms ({min(theirs) / run.milliseconds:.2f}x)" for run in best),
        ", ".join(harness.error_text(error, limit) for error in (their_error, *(run.relative_error for run in best))),
    )
    return all(run.relative_error <= limit for run in best)


def print_speed(ingot: Ingot, networks: list[str], threads: int, rounds: int) -> bool:
    """Returns whether every network ran and was right."""
    onnxruntime.set_default_logger_severity(3)
    harness.print_heading(
        f"INT8, batch 1, {threads} threads: time, and Ingot's speed-up over ONNX Runtime's faster form",
        "Network",
        *(f"ONNX Runtime, {form}" for form in FORMS),
        f"Ingot, the {FORMS[0]} model",
        "Ingot, calibrated",
        "Errors: ONNX Runtime's, then Ingot's",
    )
    passed = True
    for network in networks:
        try:
            passed &= print_network(ingot, Case(network, 1), threads, rounds)
        except Failure as failure:
            harness.report_failure(network, failure)
            passed = False
    return passed
