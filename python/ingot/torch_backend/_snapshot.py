"""Noticing that weights have changed.

Only their bytes can show it: a write through `.data`, NumPy, a captured CUDA graph or inference mode counts no version.
"""

from typing import NamedTuple

import torch

from ingot.errors import ArgumentError

BATCH_BYTES = {"cpu": 1 << 16, "cuda": 1 << 28}
"""Weights are joined up to this size and compared as one. On a GPU each comparison waits for the stream."""


class _Batch(NamedTuple):
    keys: list[int]
    parts: list[torch.Tensor]
    saved: torch.Tensor


class Snapshot:
    def __init__(self, weights: dict[int, torch.Tensor], is_checked: bool) -> None:
        self._weights = weights  # Nothing else may come to have their addresses.
        memory = {key: _words(weight) for key, weight in weights.items() if is_checked and weight.numel() > 0}
        self._is_on_gpu = any(each.is_cuda for each in memory.values())
        self._batches = []
        for keys in _batched(memory):
            parts = [memory[key] for key in keys]
            self._batches.append(_Batch(keys, parts, torch.cat(parts)))

    def changed(self) -> set[int]:
        if self._is_on_gpu and torch.cuda.is_current_stream_capturing():
            raise ArgumentError('a CUDA graph cannot see weights change. Compile with options={"frozen_weights": True}')
        found: set[int] = set()
        for keys, parts, saved in self._batches:
            if not torch.equal(torch.cat(parts) if len(parts) > 1 else parts[0], saved):
                pairs = zip(keys, parts, saved.split([len(each) for each in parts]), strict=True)
                found.update(key for key, now, before in pairs if not torch.equal(now, before))
        return found


def _words(weight: torch.Tensor) -> torch.Tensor:
    """The memory that it spans, as integers: they are quick to compare, and a NaN among them equals itself."""
    count = 1 + sum((size - 1) * stride for size, stride in zip(weight.shape, weight.stride(), strict=True))
    span = weight.as_strided([count], [1]).view(torch.uint8)
    return span if len(span) % 8 or span.storage_offset() % 8 or span.data_ptr() % 8 else span.view(torch.int64)


def _batched(memory: dict[int, torch.Tensor]) -> list[list[int]]:
    batches: list[list[int]] = []
    filling: dict[tuple[torch.device, torch.dtype], tuple[list[int], int]] = {}
    for key, words in memory.items():
        kind = words.device, words.dtype
        keys, room = filling.get(kind, ([], 0))
        if words.nbytes > room:
            keys, room = [], BATCH_BYTES[words.device.type]
            batches.append(keys)
        keys.append(key)
        filling[kind] = keys, room - words.nbytes
    return batches
