"""Running a float model in 8 bits."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ingot import _core
from ingot._arrays import export_finished
from ingot.errors import ArgumentError

_DTYPES = {"int8": "int8", "fp8": "float8_e4m3fn", "int4": "int4"}
_METHODS = {"entropy": 0, "min_max": 1, "minmax": 1, "percentile": 2}


@dataclass(frozen=True, kw_only=True)
class Quantisation:
    """A layer that gets no range from the samples, the cache or `ranges` stays in floats."""

    dtype: Literal["int8", "fp8", "int4"] = "int8"
    """With "int4" only the weights of dense layers are rounded, which needs no samples."""
    samples: Iterable[Any] | str | os.PathLike[str] | None = None
    """A folder of .npy files, or batches. Each is arrays by name, one array, or a tuple that starts with the inputs."""
    cache: str | os.PathLike[str] | None = None
    """A calibration cache in TensorRT's format. It is read if it exists, and otherwise written from the samples."""
    ranges: Mapping[str, float] = field(default_factory=dict)
    """By tensor name, the largest magnitude to hold. These take the place of what the samples or the cache say."""
    method: Literal["entropy", "min_max", "minmax", "percentile"] = "min_max"
    percentile: float | None = None
    max_error: float | None = None
    """Layers go back to floats, the most sensitive first, until the relative error over the samples is within this."""
    float_nodes: Sequence[str] = ()
    """ONNX nodes that are not quantised. A * stands for any text."""
    placeholder_scales: bool = False
    """With no samples, cache or ranges, makes ranges up. The outputs are then wrong: it is good only for timing."""


class QuantisedLayer(NamedTuple):
    node: str
    dtype: str
    error: float | None
    """Of the outputs, if it alone is quantised. Measured for a max_error."""


class Codes(NamedTuple):
    """An element stands for (code - zero_point) * scale."""

    scale: float
    zero_point: int


class QuantisationInfo(NamedTuple):
    layers: list[QuantisedLayer]
    ranges: dict[str, float]
    has_placeholders: bool
    error: float | None
    """Over the samples. Measured for a max_error."""
    codes: dict[str, Codes]
    """Of the inputs and outputs of floats that io_types made int8."""


def info_from(core: _core.Engine) -> QuantisationInfo:
    layers, ranges, has_placeholders, error, codes = core.quantisation()
    named_codes = {name: Codes(*each) for name, each in codes.items()}
    return QuantisationInfo([QuantisedLayer(*each) for each in layers], ranges, has_placeholders, error, named_codes)


def settings_of(quantisation: Quantisation) -> dict[str, Any]:
    """For the extension module."""
    if not isinstance(quantisation, Quantisation):
        raise ArgumentError(f"quantisation is {quantisation!r}, but must be an ingot.Quantisation")
    method, nodes = quantisation.method, quantisation.float_nodes
    if quantisation.dtype not in _DTYPES:
        raise ArgumentError(f"dtype is {quantisation.dtype!r}, but must be 'int8', 'fp8' or 'int4'")
    if method not in _METHODS:
        raise ArgumentError(f"method is {method!r}, but must be one of {', '.join(map(repr, _METHODS))}")
    return vars(quantisation) | {
        "dtype": _DTYPES[quantisation.dtype],
        "samples": _samples_of(quantisation),
        "ranges": {name: float(each) for name, each in quantisation.ranges.items()},
        "method": _METHODS[method],
        "placeholder_scales": bool(quantisation.placeholder_scales),
        "float_nodes": [nodes] if isinstance(nodes, str) else list(nodes),
    }


def _samples_of(quantisation: Quantisation) -> object:
    samples = quantisation.samples
    if samples is None or isinstance(samples, str | os.PathLike):
        return samples
    if isinstance(samples, Mapping):
        samples = [samples]
    elif isinstance(samples, Iterator) and quantisation.max_error is not None:
        samples = list(samples)  # The build goes through them several times.
    return lambda inputs: (export_finished(_by_name(batch, inputs)) for batch in samples)


def _by_name(batch: Any, inputs: list[str]) -> Mapping[str, Any]:
    """A data loader's batch also holds labels, which are left out."""
    if isinstance(batch, Mapping):
        return {name: batch[name] for name in inputs} if all(name in batch for name in inputs) else batch
    return dict(zip(inputs, batch if isinstance(batch, tuple | list) else [batch], strict=False))
