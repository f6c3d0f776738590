"""The guards around the tests that start Ray. The events here are made up, so nothing is sent."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("event", "arguments", "is_refused"),
    [
        ("connect", (None, ("192.0.2.1", 80)), True),
        ("connect", (None, ("::ffff:192.0.2.1", 80, 0, 0)), True),
        ("sendto", (None, ("2001:db8::1", 53, 0, 0)), True),
        ("getaddrinfo", (b"made-up.invalid", 80, 0, 0, 0), True),
        ("gethostbyname", ("made-up.invalid",), True),
        ("connect", (None, ("127.0.0.1", 80)), False),
        ("connect", (None, "/a/socket"), False),
        ("getaddrinfo", ("localhost", 80, 0, 0, 0), False),
    ],
)
def test_every_python_process_refuses_and_records(event, arguments, is_refused, tmp_path):
    record = tmp_path / "refusals"
    done = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.audit('socket.{event}', *{arguments})"],
        env=os.environ | {"INGOT_TEST_REFUSALS": str(record)},
        capture_output=True,
        text=True,
    )
    assert ("PermissionError" in done.stderr) == record.exists() == is_refused


def test_the_only_network_is_loopback(isolation):
    if not isolation.has_namespace:
        pytest.skip("this system lets no network namespace be made")
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        assert Path("/proc/net/route").read_text().splitlines()[1:] == []
