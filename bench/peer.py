"""Another engine, kept ready in its own process so that it can be timed between Ingot's runs."""

import contextlib
import importlib
import multiprocessing
import re
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from harness import Failure


class Peer:
    """`factory` names a function, as "module.function", that takes `arguments` and returns a timer.

    A timer takes the seconds to measure for and returns the milliseconds of one run. Preparation starts at once.
    """

    def __init__(self, factory: str, *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, factory, arguments), daemon=True)
        self._process.start()
        theirs.close()
        self.peak_mib = 0.0

    def wait_until_ready(self, timeout: float) -> None:
        self._receive(timeout)

    def milliseconds(self, seconds: float, timeout: float) -> float:
        with contextlib.suppress(ConnectionError):  # _receive() reports a crash.
            self._connection.send(seconds)
        return self._receive(timeout)

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self, timeout: float) -> float:
        try:
            reply = self._connection.recv() if self._connection.poll(timeout) else "the peer timed out"
        except (EOFError, ConnectionError):
            reply = "the peer crashed"
        if isinstance(reply, str):
            self.close()
            raise Failure(reply)
        milliseconds, self.peak_mib = reply
        return float(milliseconds)


def _peak_mib() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _serve(connection: Connection, factory: str, arguments: tuple[object, ...]) -> None:
    try:
        module, function = factory.split(".")
        timer = getattr(importlib.import_module(module), function)(*arguments)
        connection.send((0.0, _peak_mib()))
        while True:
            connection.send((timer(connection.recv()), _peak_mib()))
    except Exception:
        connection.send(traceback.format_exc())
