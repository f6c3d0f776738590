"""Ctrl-C in the phases that do not end by themselves."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cli_support import INGOTEXEC, QUICK, dense, model, npy


def interrupted(wait, *flags):
    """The errors of a command that gets Ctrl-C once `wait(its output)` returns."""
    command = [INGOTEXEC, *QUICK, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            held = wait(process.stdout)
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert held and process.returncode == 1 and "&&&& FAILED" in output
    return errors


@pytest.mark.parametrize(("words", "flags"), [("Verifying", ["--verify"]), ("Device:", [])])
def test_an_endless_loop_is_stopped(words, flags):
    flag = model("""(float[4] x, int64 n) => (float[4] y) <bool c = {1}> {
        y = Loop(n, c, x) <body = trip (int64 i, bool go, float[4] a) => (bool on, float[4] b)
                           { on = Identity(go) b = Sin(a) }>
    }""")
    trips = f"--loadInputs=n:{npy('n.npy', 10**12, np.int64)}"
    assert "[E]" in interrupted(lambda output: any(words in line for line in output), flag, trips, *flags)


def test_a_phase_that_waits_for_ever_is_ended():
    plugin = Path("plugin.so")
    os.mkfifo(plugin)  # Loading it waits for bytes that never come.
    assert "Interrupted" in interrupted(lambda _: plugin.open("w"), dense(), f"--plugins={plugin}")
