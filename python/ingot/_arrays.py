"""How each library's arrays are shared with the extension module, and made from its results."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ingot.errors import ArgumentError

DEFAULT_STREAM, CUDA_DEVICES = 1, (2, 13)  # As DLPack numbers them.


class Library(NamedTuple):
    export: Callable[[Any], Any]
    adopt: Callable[[Any], Any]
    is_torch: bool = False


NUMPY = Library(lambda array: np.require(array, requirements=["C", "A"]), np.from_dlpack)
_BY_TYPE: dict[type, Library] = {}


def _export_any(array: Any) -> Any:
    """Its library must order its own work on the array before CUDA's default stream, on which the engine will run."""
    return array.__dlpack__(stream=DEFAULT_STREAM) if array.__dlpack_device__()[0] in CUDA_DEVICES else array


def _find_library(array: Any) -> Library:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        to_dlpack = torch.utils.dlpack.to_dlpack  # Ten times as quick as __dlpack__, and takes tensors with gradients.
        return Library(lambda tensor: to_dlpack(tensor.contiguous()), torch.from_dlpack, is_torch=True)
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return NUMPY
    if hasattr(array, "__array_namespace__"):
        namespace = array.__array_namespace__()
    else:
        namespace = sys.modules[type(array).__module__.partition(".")[0]]
    return Library(_export_any, getattr(namespace, "from_dlpack", lambda result: result))


def library_of(array: Any) -> Library:
    return _BY_TYPE.get(type(array)) or _BY_TYPE.setdefault(type(array), _find_library(array))


def export_all(arrays: Mapping[str, Any]) -> dict[str, Any]:
    if not hasattr(arrays, "items"):
        raise ArgumentError(f'expected arrays by name, as in {{"input": array}}, but got a {type(arrays).__name__}')
    return {name: library_of(array).export(array) for name, array in arrays.items()}
