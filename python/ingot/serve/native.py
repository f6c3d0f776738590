"""Runs the native server."""

import errno
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

PROGRAM = Path(__file__).parents[1] / "bin/ingot-serve"
LISTENING = re.compile(r"Listening for HTTP on (?P<host>\S+):(?P<http>\d+) and gRPC on \S+:(?P<grpc>\d+)")


def environment() -> dict[str, str]:
    """For its tokenizers, which must not import from whatever folder they are started in."""
    return {"INGOT_PYTHON": sys.executable, "PYTHONSAFEPATH": "1", **os.environ}


class PortTaken(RuntimeError):
    pass


class Server:
    """A child process, which drains and stops if this one ends."""

    def __init__(self, arguments: list[str]) -> None:
        """Returns once it is ready, or raises with the last that it said."""
        self._process = subprocess.Popen(
            [str(PROGRAM), *arguments, "--supervised"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment(),
            text=True,
            errors="replace",
        )
        self._output: Iterator[str] = iter(self._process.stdout or [])
        self._loads: queue.SimpleQueue[float] = queue.SimpleQueue()
        said: deque[str] = deque(maxlen=10)
        for line in self._output:
            if match := LISTENING.match(line):
                print(*said, sep="", end="", flush=True)
                self.host, self.http_port, self.grpc_port = match["host"], int(match["http"]), int(match["grpc"])
                return
            said.append(line.removeprefix("ingot-serve: "))
        raise (PortTaken if self._process.wait() == errno.EADDRINUSE else RuntimeError)("".join(said).strip())

    def watch(self, on_exit: Callable[[], None]) -> None:
        def relay() -> None:
            for line in self._output:
                if line.startswith("Holding "):
                    self._loads.put(float(line.split()[1]))
                elif not line.startswith("Serving "):
                    print(line, end="", flush=True)
            self._loads.put(0)
            on_exit()

        threading.Thread(target=relay, daemon=True).start()

    def load(self) -> float:
        """The mean number of requests that it has held since the last call."""
        print(file=self._process.stdin, flush=True)
        return self._loads.get()

    def reload(self) -> None:
        self._process.send_signal(signal.SIGHUP)

    def stop(self) -> bool:
        """Returns whether it answered every request that it had accepted."""
        self._process.terminate()
        return self._process.wait() == 0
