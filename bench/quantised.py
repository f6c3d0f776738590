"""Times calibrated INT8 and FP8 engines beside Ingot's own FP16 on a GPU, with their errors against PyTorch's FP32."""

import dataclasses
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
from cases import Case, Workspace
from harness import CORES, Failure, Ingot, Measurement

CASES = (Case("resnet50", 1), Case("resnet50", 1024), Case("bert", 64), Case("vit", 64))
CALIBRATION_BATCH = 8
# Long enough for a large batch to reach the GPU's power limit.
TIMING_S = 2


def calibration_case(case: Case) -> Case:
    return dataclasses.replace(case, batch=CALIBRATION_BATCH)


def measure(ingot: Ingot, case: Case, precision: str) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        folder, flags = Path(name), ["--fp16"]
        if precision != "fp16":
            inputs = ingot.workspace.inputs(calibration_case(case))
            for input_name, file in inputs.items():
                samples = folder / "samples" / (input_name if len(inputs) > 1 else "")
                samples.mkdir(parents=True)
                shutil.copy(file, samples / "0.npy")
            flags += [f"--{precision}", f"--calibData={folder / 'samples'}"]
        return ingot.measure(ingot.build([case], folder, *flags), case, TIMING_S)


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--cases", nargs="+", type=Case.parse, default=CASES, metavar="NETWORK:BATCH")
    parser.add_argument("--precisions", nargs="+", choices=("int8", "fp8"), default=("int8", "fp8"))
    arguments = parser.parse_args()
    ingot = Ingot(arguments.ingotexec, "cuda", Workspace(arguments.work), tuple(arguments.flags), arguments.timeout)

    networks = {case.network for case in arguments.cases}
    needed = [*arguments.cases, *map(calibration_case, arguments.cases)]
    with ThreadPoolExecutor() as pool:
        for network in networks:
            pool.submit(harness.prepare, ingot, network, needed, False, max(1, CORES // len(networks)))

    harness.print_heading("Fixed shapes", "Case", "Precision", "Time, ms", "Samples/s", "Over FP16", "Relative error")
    status = 0
    for case in arguments.cases:
        times = {}
        try:
            for precision in ("fp16", *arguments.precisions):
                measured = measure(ingot, case, precision)
                ms = times[precision] = measured.milliseconds
                cells = f"{ms:.3f}", f"{case.batch / ms * 1000:,.0f}", f"{times['fp16'] / ms:.2f}x"
                harness.print_row(case, precision.upper(), *cells, f"{measured.relative_error:.1e}")
        except Failure as failure:
            harness.report_failure(case, failure)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
