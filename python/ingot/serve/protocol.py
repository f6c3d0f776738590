"""The Open Inference (KServe v2) protocol over HTTP, with Triton's extension for binary tensors."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ingot import Engine, TensorInfo

Arrays: TypeAlias = dict[str, NDArray[Any]]

HEADER_LENGTH = "inference-header-content-length"
DATATYPES = {"bool": "BOOL", "float16": "FP16", "float32": "FP32", "float64": "FP64"} | {
    f"{sign}int{bits}": f"{sign.upper()}INT{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Refusal(Exception):
    """What is wrong with one request."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Inference:
    inputs: Arrays
    outputs: dict[str, bool]
    """Those to send, and whether as bytes."""
    id: str | None


class Codec:
    """Reads requests for one engine, and writes their responses."""

    def __init__(self, name: str, engine: Engine) -> None:
        self._name = name
        self._inputs = {each.name: each for each in engine.inputs}
        self._outputs = {each.name: each for each in engine.outputs}
        for each in [*engine.inputs, *engine.outputs]:
            if each.dtype not in DATATYPES:
                raise ValueError(f"'{each.name}' is {each.dtype}, which cannot be served. Build with other I/O formats")

    def metadata(self) -> dict[str, Any]:
        def describe(tensors: Mapping[str, TensorInfo]) -> list[dict[str, Any]]:
            return [
                {"name": name, "datatype": DATATYPES[dtype], "shape": shape} for name, dtype, shape in tensors.values()
            ]

        tensors = {"inputs": describe(self._inputs), "outputs": describe(self._outputs)}
        return {"name": self._name, "versions": ["1"], "platform": "ingot", **tensors}

    def configuration(self) -> dict[str, Any]:
        """Triton's form of the metadata. The batch is an ordinary dimension."""

        def describe(tensors: Mapping[str, TensorInfo]) -> list[dict[str, Any]]:
            return [
                {"name": name, "data_type": f"TYPE_{DATATYPES[dtype]}", "dims": shape, "format": "FORMAT_NONE"}
                for name, dtype, shape in tensors.values()
            ]

        tensors = {"input": describe(self._inputs), "output": describe(self._outputs)}
        return {"name": self._name, "platform": "ingot", "backend": "ingot", "max_batch_size": 0, **tensors}

    def read(self, body: bytes, header_length: str | None) -> Inference:
        length = str(len(body)) if header_length is None else header_length
        if not (length.isascii() and length.isdigit() and len(length) < 20 and int(length) <= len(body)):
            raise Refusal(f"Inference-Header-Content-Length is {length[:30]!r}, but the body has {len(body)} bytes")
        try:
            request = json.loads(body[: int(length)])
        except (ValueError, RecursionError) as error:
            raise Refusal(f"the request is not valid JSON: {error}") from error

        inputs: Arrays = {}
        binary = memoryview(body)[int(length) :]
        for entry in _field(request, "inputs", list, "the request"):
            info = _named(entry, self._inputs, "input")
            if info.name in inputs:
                raise Refusal(f"input '{info.name}' is given twice")
            inputs[info.name], binary = _read_tensor(entry, info, binary)
        if len(binary) > 0:
            raise Refusal(f"{len(binary)} bytes at the end of the body belong to no input; check binary_data_size")
        if missing := [name for name in self._inputs if name not in inputs]:
            raise Refusal(f"input '{missing[0]}' is missing. The inputs are {list(self._inputs)}")
        return Inference(inputs, self._wanted(request), _field(request, "id", str, "the request", None))

    def write(self, inference: Inference, results: Arrays) -> tuple[bytes, dict[str, str]]:
        """Returns the body and its headers."""
        outputs, binary = [], []
        for name, as_bytes in inference.outputs.items():
            array = results[name]
            entry = {"name": name, "datatype": DATATYPES[array.dtype.name], "shape": array.shape}
            if as_bytes:
                binary.append(array.tobytes())
                outputs.append({**entry, "parameters": {"binary_data_size": array.nbytes}})
            else:
                outputs.append({**entry, "data": array.ravel().tolist()})
        identity = {} if inference.id is None else {"id": inference.id}
        header = json.dumps({**identity, "model_name": self._name, "model_version": "1", "outputs": outputs}).encode()
        if not binary:
            return header, {"content-type": "application/json"}
        return b"".join([header, *binary]), {
            "content-type": "application/octet-stream",
            HEADER_LENGTH: str(len(header)),
        }

    def _wanted(self, request: dict[str, Any]) -> dict[str, bool]:
        as_bytes = bool(_parameters(request, "the request").get("binary_data_output"))
        wanted = {
            _named(entry, self._outputs, "output").name: bool(
                _parameters(entry, "an output").get("binary_data", as_bytes)
            )
            for entry in _field(request, "outputs", list, "the request", [])
        }
        return wanted or dict.fromkeys(self._outputs, as_bytes)


def _field(entry: object, key: str, kind: type, owner: str, default: Any = ...) -> Any:
    if not isinstance(entry, dict):
        raise Refusal(f"{owner} must be a JSON object")
    if entry.get(key) is None and default is not ...:
        return default
    if type(entry.get(key)) is not kind:
        names = {list: "an array", dict: "an object", str: "a string", int: "a whole number"}
        raise Refusal(f'{owner} needs "{key}" to be {names[kind]}')
    return entry[key]


def _parameters(entry: object, owner: str) -> dict[str, Any]:
    parameters: dict[str, Any] = _field(entry, "parameters", dict, owner, {})
    for key in ("shared_memory_region", "classification"):
        if parameters.get(key):
            raise Refusal(f'{owner} has the parameter "{key}", which is not supported. Send and ask for whole tensors')
    return parameters


def _named(entry: object, tensors: Mapping[str, TensorInfo], role: str) -> TensorInfo:
    name = _field(entry, "name", str, f"an {role}")
    if name not in tensors:
        raise Refusal(f"{name[:200]!r} is not an {role}. The {role}s are {list(tensors)}")
    return tensors[name]


def _read_tensor(entry: dict[str, Any], info: TensorInfo, binary: memoryview) -> tuple[NDArray[Any], memoryview]:
    """Returns the tensor, and the bytes that are left for later ones."""
    owner = f"input '{info.name}'"
    if (datatype := _field(entry, "datatype", str, owner)) != DATATYPES[info.dtype]:
        raise Refusal(f"{owner} is {DATATYPES[info.dtype]} in the model, but {datatype[:30]} in the request")
    shape = _field(entry, "shape", list, owner)
    if len(shape) != len(info.shape) or not all(
        type(given) is int and 0 <= given < 2**31 and declared in (-1, given)
        for given, declared in zip(shape, info.shape, strict=True)
    ):
        raise Refusal(f"{owner} has the shape {str(shape)[:200]}, but the model takes {list(info.shape)}")

    dtype, count = np.dtype(info.dtype), math.prod(shape)
    size = _field(_parameters(entry, owner), "binary_data_size", int, owner, None)
    if size is None:
        values = _read_numbers(_field(entry, "data", list, owner), dtype, owner)
        if values.size != count:
            raise Refusal(f"{owner} has {values.size} values, but its shape {shape} needs {count}")
    elif size != count * dtype.itemsize or size > len(binary):
        raise Refusal(
            f"{owner} needs {count * dtype.itemsize} bytes for its shape {shape}, "
            f"but binary_data_size is {size} and the body has {len(binary)} left"
        )
    else:
        values = (
            np.frombuffer(binary[:size], np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(binary[:size], dtype)
        )
    try:
        return values.reshape(shape), binary[size or 0 :]
    except ValueError as error:
        raise Refusal(f"{owner} has the shape {shape}: {error}") from error


def _read_numbers(data: list[Any], dtype: np.dtype[Any], owner: str) -> NDArray[Any]:
    values = np.array(data, object).ravel()
    allowed = {"b": {bool, int}, "f": {float, int}}.get(dtype.kind, {int})
    if not set(map(type, values)) <= allowed:
        raise Refusal(f"the data of {owner} must be {dtype.name} values, in one array or in nested ones of equal size")
    try:
        return np.array(values.tolist(), dtype)
    except OverflowError as error:
        raise Refusal(f"the data of {owner} does not fit: {error}") from error
