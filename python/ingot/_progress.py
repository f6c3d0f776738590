"""The status line of a long build."""

import sys
import time

QUIET_SECONDS = 1


class StatusLine:
    """Shows a build's phase on stderr, if that is a terminal or a notebook, and erases it at the end."""

    def __init__(self) -> None:
        self._is_seen = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._start = time.monotonic()
        self._width = 0

    def show(self, phase: str, done: int, total: int) -> None:
        if self._is_seen and time.monotonic() - self._start >= QUIET_SECONDS:
            self._write(f"Ingot: {phase} {done}/{total}" if total > 1 else f"Ingot: {phase}")

    def erase(self) -> None:
        if self._width > 0:
            self._write("")

    def _write(self, text: str) -> None:
        print(f"\r{text:{self._width}}", end="\r", file=sys.stderr, flush=True)
        self._width = len(text)
