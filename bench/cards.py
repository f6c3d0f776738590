"""Checks, without a GPU, that the reference networks' kernels fit each GPU that Ingot has a description of.

ingotexec builds and runs each network on the tests' mock of the driver, which describes that GPU and refuses a launch
that is too large for it. NVRTC reports any registers that it spills. Nothing is timed: each task gets its best guess.
"""

import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import harness
from cases import GPU_CASES, Case, Workspace
from harness import CORES, ROOT, Failure

GPUS = ("t4", "a100", "rtx3060", "orin", "l4", "rtx4090", "rtx5090")


def check(command: list[str | Path], driver: Path, gpu: str, timeout: float) -> tuple[bool, str]:
    """Whether all is well, and a cell of the table."""
    with tempfile.TemporaryDirectory() as cache:
        try:
            log = harness.run(
                command,
                timeout,
                LD_PRELOAD=str(driver),
                INGOT_MOCK_GPU=gpu,
                INGOT_CACHE_DIR=cache,
                INGOT_CHECK_KERNELS="0",
            )
        except Failure as failure:
            harness.report_failure(gpu, failure)
            return False, "FAILED"
        kernels = len(list(Path(cache).glob("kernels/*")))
    spills = [int(count) for count in re.findall(r"(\d+) bytes spill stores", log)]
    if spills:
        return False, f"{len(spills)} of {kernels} SPILL up to {max(spills)} bytes"
    return kernels > 0, f"{kernels} fit"


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--cases", nargs="+", type=Case.parse, default=GPU_CASES, metavar="NETWORK:BATCH")
    parser.add_argument("--gpus", nargs="+", choices=GPUS, default=GPUS)
    parser.add_argument("--driver", type=harness.absolute_path, default=ROOT / "build/tests/mock_driver/libcuda.so.1")
    arguments = parser.parse_args()
    workspace = Workspace(arguments.work)
    for network in {case.network for case in arguments.cases}:
        harness.export(workspace, [case for case in arguments.cases if case.network == network], CORES)

    def check_case(case: Case, gpu: str) -> tuple[bool, str]:
        flags = [f"--onnx={workspace.model(case.network)}", harness.shapes_flag("shapes", workspace.shapes(case))]
        flags += ["--device=cuda", "--fp16", "--builderOptimizationLevel=0", "--verbose", *arguments.flags]
        flags += ["--noDataTransfers", "--warmUp=0", "--duration=0", "--iterations=1"]
        return check([arguments.ingotexec, *flags], arguments.driver, gpu, arguments.timeout)

    jobs = list(product(arguments.cases, arguments.gpus))
    with ThreadPoolExecutor(max(1, CORES // 2)) as pool:
        results = dict(zip(jobs, pool.map(lambda job: check_case(*job), jobs), strict=True))
    harness.print_heading("Kernels of each case", "Case", *arguments.gpus)
    for case in arguments.cases:
        harness.print_row(case, *(results[case, gpu][1] for gpu in arguments.gpus))
    return 0 if all(is_well for is_well, _ in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
