"""A stored plan is code, so it runs only if this user's Ingot saved it."""

import json
from pathlib import Path

import pytest

from cli_support import dense, npy, outputs, passes

STRANGERS = "was not saved by this user"


@pytest.fixture
def become(tmp_path, monkeypatch):
    """Saves an engine as one user, and returns a function that changes to another."""

    def change(user):
        monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / user))

    change("author")
    passes(dense(), "--builderOptimizationLevel=4", "--saveEngine=engine", "--exportLayerInfo=built.json")
    return change


def test_ones_own_engine_is_loaded_as_it_is(become):
    assert STRANGERS not in passes("--loadEngine=engine").log


def test_a_strangers_is_planned_again_with_the_same_kernels_and_then_cached(become):
    become("reader")
    first = passes("--loadEngine=engine", "--verbose", "--exportLayerInfo=loaded.json", "--requireMatchingPlan")
    assert STRANGERS in first.log
    assert "Chose [" not in first.log
    assert json.loads(Path("loaded.json").read_text()) == json.loads(Path("built.json").read_text())
    assert "Using the plan that was cached" in passes("--loadEngine=engine").log
    assert outputs("--loadEngine=engine", f"--loadInputs=x:{npy('x.npy', [[1, 1]])}") == {"y": [[0, 7, 9]]}


def test_trusting_a_plan_once_does_not_make_it_ones_own(become):
    become("reader")
    assert STRANGERS not in passes("--loadEngine=engine", "--trustPlans", "--saveEngine=copy").log
    assert STRANGERS in passes("--loadEngine=copy").log


def test_a_record_that_others_can_write_counts_for_nothing(become):
    (record,) = Path("author/saved").iterdir()
    record.chmod(0o666)
    assert STRANGERS in passes("--loadEngine=engine").log
