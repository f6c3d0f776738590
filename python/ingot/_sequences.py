"""An engine holds a sequence as two tensors: all its items' elements, and under `NAME[shapes]` their shapes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

SHAPES = "[shapes]"


def names_of_sequences(ports: list[tuple[str, str, list[int]]]) -> list[str]:
    return [name.removesuffix(SHAPES) for name, _, _ in ports if name.endswith(SHAPES)]


def pack(inputs: Mapping[str, Any], ports: list[tuple[str, str, list[int]]]) -> dict[str, Any]:
    """Takes lists of host arrays for the sequences."""
    packed, declared = dict(inputs), {name: (dtype, shape) for name, dtype, shape in ports}
    for name in names_of_sequences(ports):
        if name in inputs and name + SHAPES not in inputs:
            items, rank = [np.asarray(item) for item in inputs[name]], declared[name + SHAPES][1][1]
            packed[name] = np.concatenate([item.ravel() for item in items] or [np.empty(0, declared[name][0])])
            packed[name + SHAPES] = np.array([item.shape for item in items] or np.empty((0, rank)), np.int64)
    return packed


def unpack(outputs: dict[str, Any], names: list[str]) -> dict[str, Any]:
    for name in names:
        elements, start, outputs[name] = outputs[name], 0, []
        for shape in outputs.pop(name + SHAPES).tolist():
            outputs[name].append(elements[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)
    return outputs
