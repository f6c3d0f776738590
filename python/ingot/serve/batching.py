"""Runs several requests as one batch, where the graph proves that each gets the result that it would get alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ingot import Engine, Error
from ingot.serve.protocol import Arrays


class Batcher:
    def __init__(self, engine: Engine, threads: int, most_rows: int) -> None:
        self._context = engine.context(threads=threads)
        ranges = engine.profiles[0].values() if engine.profiles else []
        self._most_rows = min([most_rows, *(each.max[0] for each in ranges if each.max)])
        self._rows_are_independent = engine.rows_are_independent

    def run(self, requests: Sequence[Arrays]) -> list[Arrays | Error]:
        results: dict[int, Arrays | Error] = {}
        for group in self._groups(requests):
            results.update(zip(group, self._run_group([requests[index] for index in group]), strict=True))
        return [results[index] for index in range(len(requests))]

    def _groups(self, requests: Sequence[Arrays]) -> Iterator[list[int]]:
        """Requests that differ in nothing but their number of rows, and together have few enough."""
        waiting: dict[object, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            rows = _rows(request)
            if not self._rows_are_independent or rows == 0:
                yield [index]
                continue
            group = waiting[frozenset((name, array.shape[1:]) for name, array in request.items())]
            if group and rows + sum(_rows(requests[other]) for other in group) > self._most_rows:
                yield group.copy()
                group.clear()
            group.append(index)
        yield from waiting.values()

    def _run_group(self, requests: list[Arrays]) -> Sequence[Arrays | Error]:
        if len(requests) > 1:
            with suppress(Error):  # Running them alone shows whose fault it was.
                return self._run_together(requests)
        return [self._run_alone(request) for request in requests]

    def _run_alone(self, request: Arrays) -> Arrays | Error:
        try:
            return self._context.run(request)
        except Error as error:
            return error

    def _run_together(self, requests: list[Arrays]) -> list[Arrays]:
        outputs = self._context.run({name: np.concatenate([each[name] for each in requests]) for name in requests[0]})
        ends = np.cumsum([_rows(request) for request in requests])
        parts = [np.split(output, ends[:-1]) for output in outputs.values()]
        return [dict(zip(outputs, arrays, strict=True)) for arrays in zip(*parts, strict=True)]


def _rows(request: Arrays) -> int:
    """0 unless all inputs agree."""
    counts = {array.shape[:1] for array in request.values()}
    return sum(counts.pop()) if len(counts) == 1 else 0
