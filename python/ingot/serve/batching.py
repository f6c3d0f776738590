"""Runs several requests as one batch, with the results that each would get alone."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ingot import Engine, Error
from ingot.serve.protocol import Arrays

# Kernels for different batch sizes round differently. This is the limit that verification has for FP16.
MOST_ERROR = 3e-2


class Batcher:
    def __init__(self, engine: Engine, threads: int, most_rows: int) -> None:
        self._context = engine.context(threads=threads)
        ranges = engine.profiles[0].values() if engine.profiles else []
        self._most_rows = min([most_rows, *(each.max[0] for each in ranges if each.max)])
        tensors = [*engine.inputs, *engine.outputs]
        has_batch_axis = bool(engine.inputs) and all(each.shape[:1] == (-1,) for each in tensors)
        self._rows_are_independent: bool | None = None if has_batch_axis else False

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
            if self._rows_are_independent is False or rows == 0:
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
            try:
                if self._rows_are_independent is None:
                    self._rows_are_independent = self._test_independence(requests[0])
                if self._rows_are_independent and (results := self._run_together(requests)):
                    return results
            except Error:
                pass  # Running them alone shows whose fault it was.
        return [self._run_alone(request) for request in requests]

    def _run_alone(self, request: Arrays) -> Arrays | Error:
        try:
            return self._context.run(request)
        except Error as error:
            return error

    def _run_together(self, requests: list[Arrays]) -> list[Arrays] | None:
        outputs = self._context.run({name: np.concatenate([each[name] for each in requests]) for name in requests[0]})
        ends = np.cumsum([_rows(request) for request in requests])
        if any(len(output) != ends[-1] for output in outputs.values()):
            return None
        parts = [np.split(output, ends[:-1]) for output in outputs.values()]
        return [dict(zip(outputs, arrays, strict=True)) for arrays in zip(*parts, strict=True)]

    def _test_independence(self, request: Arrays) -> bool | None:
        """A dynamic first axis may be time, or a set of points. If it is a batch, a row's neighbour cannot matter."""
        row = {name: array[:1] for name, array in request.items()}
        other = {name: _unlike(array) for name, array in row.items()}
        alone = self._context.run(row)
        if any(np.isnan(output).any() for output in alone.values()):
            return None  # This request can show nothing.
        twins, before, after = (self._run_together(pair) for pair in ([row, row], [row, other], [other, row]))
        if twins and before and after:
            pairs = [(twins[0], before[0], 0), (twins[1], after[1], 0), *((each, alone, MOST_ERROR) for each in twins)]
            if all(_is_close(a[name], b[name], limit) for a, b, limit in pairs for name in alone):
                return True
        logging.getLogger("ingot").warning("The model's first axis is not a batch, so its requests run one by one.")
        return False


def _unlike(array: np.ndarray) -> np.ndarray:
    """Integers become 0 or 1, which are valid as indices and as masks."""
    return 1 - 2 * array if array.dtype.kind == "f" else (array == 0).astype(array.dtype)


def _rows(request: Arrays) -> int:
    """0 unless all inputs agree."""
    counts = {array.shape[:1] for array in request.values()}
    return sum(counts.pop()) if len(counts) == 1 else 0


def _is_close(a: np.ndarray, b: np.ndarray, limit: float) -> bool:
    a, b = (np.nan_to_num(each.astype(np.float64), posinf=0, neginf=0) for each in (a, b))
    return a.shape == b.shape and bool(np.linalg.norm(a - b) <= limit * np.linalg.norm(b))
