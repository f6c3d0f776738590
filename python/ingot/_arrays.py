"""How each library's arrays are shared with the extension module, and made from its results."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ingot.errors import ArgumentError

DEFAULT_STREAM, CUDA_DEVICES = 1, (2, 13)  # As DLPack numbers them.


class Library(NamedTuple):
    export: Callable[[Any, int], Any]
    """Takes an array, and the stream that will read it if it is on a GPU."""
    adopt: Callable[[Any], Any]
    is_torch: bool = False


NUMPY = Library(lambda array, _: np.require(array, requirements=["C", "A"]), np.from_dlpack)
_BY_TYPE: dict[type, Library] = {}


def _export_any(array: Any, stream: int) -> Any:
    """Its library makes `stream` wait for its own work on the array."""
    return array.__dlpack__(stream=stream) if array.__dlpack_device__()[0] in CUDA_DEVICES else array


def as_stored(tensor: Any) -> Any:
    """A tensor's memory may hold its values negated or conjugated, which DLPack cannot say."""
    return tensor.resolve_neg().resolve_conj().contiguous()


def _find_library(array: Any) -> Library:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        to_dlpack = torch.utils.dlpack.to_dlpack  # Ten times as quick as __dlpack__, and takes tensors with gradients.
        return Library(lambda tensor, _: to_dlpack(as_stored(tensor)), torch.from_dlpack, is_torch=True)
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return NUMPY
    if hasattr(array, "__array_namespace__"):
        namespace = array.__array_namespace__()
    else:
        namespace = sys.modules[type(array).__module__.partition(".")[0]]
    return Library(_export_any, getattr(namespace, "from_dlpack", lambda result: result))


def library_of(array: Any) -> Library:
    return _BY_TYPE.get(type(array)) or _BY_TYPE.setdefault(type(array), _find_library(array))


def by_name(arrays: Mapping[str, Any]) -> Mapping[str, Any]:
    if not hasattr(arrays, "items"):
        raise ArgumentError(f'expected arrays by name, as in {{"input": array}}, but got a {type(arrays).__name__}')
    return arrays


def export_all(arrays: Mapping[str, Any], stream: int = DEFAULT_STREAM) -> dict[str, Any]:
    """For reading on `stream`, which must be PyTorch's current one if any are its CUDA tensors."""
    return {name: library_of(array).export(array, stream) for name, array in arrays.items()}


def export_finished(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """For reading once the default stream has finished, whatever their libraries."""
    shared = export_all(by_name(arrays))
    for device in {array.device for array in arrays.values() if library_of(array).is_torch and array.is_cuda}:
        sys.modules["torch"].cuda.current_stream(device).synchronize()
    return shared


def export_targets(arrays: Mapping[str, Any], stream: int) -> dict[str, Any]:
    """For writing, so none may be copied on the way."""
    for name, array in arrays.items():
        library = library_of(array)
        if library is NUMPY:
            is_direct = isinstance(array, np.ndarray) and array.flags.carray
        else:
            is_direct = not library.is_torch or as_stored(array) is array
        if not is_direct:
            raise ArgumentError(f"the array for the output '{name}' must be contiguous and writable")
    return export_all(arrays, stream)


def stream_handle(stream: Any, like: Any) -> int:
    """The cudaStream_t of a library's stream. For None, that of the stream on which `like`'s library is working."""
    if stream is not None:
        return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    if not (library_of(like).is_torch and like.is_cuda):
        return 0
    # torch.cuda.current_stream() alone would take longer than all the rest of a run.
    return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(like.get_device()))
