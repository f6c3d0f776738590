"""How a server of its own starts and stops."""

import os
import signal

import psutil
import pytest

from servers import check_drain, eventually, serving
from small_models import DENSE, saved


def signal_every_process(server):
    """As systemd does."""
    for process in [*psutil.Process(server.process.pid).children(recursive=True), server.process]:
        process.send_signal(signal.SIGTERM)


def press_ctrl_c(server):
    os.killpg(server.process.pid, signal.SIGINT)


@pytest.mark.parametrize("stop", [signal_every_process, press_ctrl_c])
def test_accepted_requests_are_answered_and_new_ones_refused(stop, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)  # The tests of a cluster leave one.
    with serving(saved(DENSE, tmp_path / "dense.onnx"), "--replicas=1", "--max-batch=1") as server:
        started = psutil.Process(server.process.pid).children(recursive=True)
        check_drain(server, stop)
    eventually(lambda: not any(is_alive(process) for process in started))
    assert list(home.iterdir()) == []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
