"""What an engine costs on a GPU besides its run time, for gpu.py."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import harness
from cases import Case
from harness import Ingot, Measurement

TIMING_S = 0.3


@dataclass(frozen=True)
class Timing:
    build_s: float
    engine_bytes: int
    measured: Measurement

    def logged(self, pattern: str) -> float:
        return float(re.findall(pattern, self.measured.log)[0])


def print_costs(ingot: Ingot, timings: Mapping[Case, Timing]) -> None:
    columns = "Level 0 build, s", "Level 0 run, ms", "Engine / model", "Load, ms", "Enqueue, us", "Activations, MB"
    harness.print_heading("Other costs", "Case", *columns)
    for case, timing in timings.items():
        with tempfile.TemporaryDirectory() as folder:
            untuned = ingot.build([case], Path(folder), "--builderOptimizationLevel=0")
            untuned_ms = ingot.measure(untuned, case, TIMING_S).milliseconds
        share = timing.engine_bytes / ingot.workspace.model(case.network).stat().st_size
        load = timing.logged(r"Loaded .* in (\S+) ms,")
        enqueue = 1000 * timing.logged(r"Enqueue Time: .*median = (\S+) ms")
        memory = 2**20 / 1e6 * timing.logged(r"Activations and workspace: (\S+) MiB")
        cells = f"{untuned.seconds:.1f}", f"{untuned_ms:.3f}", f"{share:.2f}", f"{load:.0f}", f"{enqueue:.1f}"
        harness.print_row(case, *cells, f"{memory:.1f}")


def print_wide_profile(ingot: Ingot, timings: Mapping[Case, Timing]) -> None:
    """Compares one engine for all the batches of the first network, tuned for the middle one, with the fixed ones."""
    cases = [case for case in timings if case.network == next(iter(timings)).network]
    with tempfile.TemporaryDirectory() as folder:
        build = ingot.build([*cases, cases[len(cases) // 2]], Path(folder))
        harness.print_heading(
            f"One engine for all batches, built in {build.seconds:.1f} s", "Case", "Time, ms", "Over fixed"
        )
        for case in cases:
            wide = ingot.measure(build, case, TIMING_S).milliseconds
            harness.print_row(case, f"{wide:.3f}", f"{wide / timings[case].measured.milliseconds:.2f}x")
