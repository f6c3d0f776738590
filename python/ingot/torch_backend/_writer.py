"""Writing an ONNX graph in PyTorch's terms."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions

import onnx
from ingot._arrays import as_stored
from ingot.torch_backend._sizes import Size, formula
from onnx import TensorProto, helper

OPSET = 23
HALVES = (torch.float16, torch.bfloat16)
TYPES = {
    torch.bool: TensorProto.BOOL,
    torch.uint8: TensorProto.UINT8,
    torch.int8: TensorProto.INT8,
    torch.int16: TensorProto.INT16,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
}
_ON_SIZES = {
    sympy.Add: "Add",
    sympy.Mul: "Mul",
    functions.Max: "Max",
    functions.Min: "Min",
    functions.Mod: "Mod",
    functions.PythonMod: "Mod",
}


class NoRule(Exception):
    """The rule does not cover these arguments."""


def require(condition: object) -> None:
    if not condition:
        raise NoRule


def bytes_of(tensor: torch.Tensor) -> memoryview:
    return memoryview(as_stored(tensor.detach().cpu()).as_strided([tensor.numel()], [1]).view(torch.uint8).numpy())


@dataclass(frozen=True)
class Value:
    """A tensor in the graph."""

    name: str
    dtype: torch.dtype
    shape: tuple[Size, ...]

    @staticmethod
    def like(tensor: Any, name: str = "") -> "Value":
        require(isinstance(tensor, torch.Tensor) and tensor.dtype in TYPES)
        return Value(name, tensor.dtype, tuple(map(formula, tensor.shape)))

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True)
class Passed:
    """A number that no input's shape gives. A length is passed as a shape, which an engine need not read back."""

    number: Size

    @property
    def is_length(self) -> bool:
        return bool(self.number.is_integer and self.number.is_positive)

    @property
    def dtype(self) -> torch.dtype:
        return torch.uint8 if self.is_length else torch.int64 if self.number.is_integer else torch.float64


class Writer:
    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="torch")
        self.sources: list[Any] = []
        """What each input stands for."""
        self.result = Value("", torch.float32, ())
        """The type and shape of the first result of the operator that is being written."""
        self.scope = "size"
        self._axes: dict[Size, tuple[str, int]] = {}
        self._numbers: dict[Size, str] = {}

    def input(self, source: Any, like: Value) -> Value:
        name = f"input_{len(self.sources)}"
        self.sources.append(source)
        dimensions = [
            size if isinstance(size, int) else "{}_{}".format(*self._axes.setdefault(size, (name, axis)))
            for axis, size in enumerate(like.shape)
        ]
        self.graph.input.append(helper.make_tensor_value_info(name, TYPES[like.dtype], dimensions))
        return Value(name, like.dtype, like.shape)

    def output(self, name: str) -> None:
        self.graph.output.append(helper.make_empty_tensor_value_info(name))

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """An input is a Value, a name, None, or a list of sizes."""
        for value in attributes.values():
            require(not any(isinstance(each, sympy.Basic) for each in (value if isinstance(value, list) else [value])))
        names = [self._name_of(each) for each in inputs]
        name = f"{self.scope}/{len(self.graph.node)}"
        outputs = [f"{name}:{index}" for index in range(count)]
        self.graph.node.append(helper.make_node(kind, names, outputs, name, **attributes))
        return outputs

    def cast(self, x: Any, dtype: torch.dtype | None = None) -> str:
        """A tensor or a number in `dtype`, which by default is the result's."""
        dtype = dtype or self.result.dtype
        require(dtype in TYPES)
        if isinstance(x, Value) and x.dtype == dtype:
            return x.name
        if isinstance(x, Value | str | sympy.Basic):
            return self.op("Cast", self._number(x) if isinstance(x, sympy.Basic) else x, to=TYPES[dtype])
        require(isinstance(x, int | float))
        if not dtype.is_floating_point and dtype != torch.bool:
            require(torch.iinfo(dtype).min <= x <= torch.iinfo(dtype).max)
        return self._constant(x, dtype)

    def _name_of(self, x: Any) -> str:
        if not isinstance(x, list | tuple):
            return x.name if isinstance(x, Value) else x or ""
        if all(isinstance(size, int) for size in x):
            return self._constant(list(x), torch.int64)
        return self.op("Concat", *[self.op("Unsqueeze", self.cast(size, torch.int64), [0]) for size in x], axis=0)

    def _constant(self, values: Any, dtype: torch.dtype) -> str:
        tensor = torch.tensor(values, dtype=torch.float64 if isinstance(values, float) else None, device="cpu")
        stored = bytes(bytes_of(tensor.to(dtype)))
        return self.op("Constant", value=TensorProto(data_type=TYPES[dtype], dims=tensor.shape, raw_data=stored))

    def _number(self, number: Size) -> str:
        if number not in self._numbers:
            require(isinstance(number, sympy.Expr))
            self._numbers[number] = self._work_out(number)
        return self._numbers[number]

    def _work_out(self, number: Size) -> str:
        if number.is_Integer:
            return self.cast(int(number), torch.int64)
        if number in self._axes:
            name, axis = self._axes[number]
            return self.op("Gather", self.op("Shape", name), self.cast(axis, torch.int64))
        if number.is_integer and all(each.is_integer for each in number.args):
            if type(number) in _ON_SIZES:
                return self._fold(_ON_SIZES[type(number)], number.args)
            if number.is_Pow and number.exp.is_Integer:
                return self._fold("Mul", [number.base] * int(number.exp))
            if isinstance(number, functions.FloorDiv):
                return self.floor_divide(*map(self._number, number.args))
        passed = Passed(number)
        value = self.input(passed, Value("", passed.dtype, (number,) if passed.is_length else ()))
        return self._work_out(number) if passed.is_length else value.name

    def _fold(self, kind: str, numbers: Any) -> str:
        combine: Callable[[str, str], str] = functools.partial(self.op, kind)
        return functools.reduce(combine, map(self._number, numbers))

    def floor_divide(self, a: str, b: str) -> str:
        """Of integers, which Div would round towards zero."""
        return self.op("Div", self.op("Sub", a, self.op("Mod", a, b)), b)


RULES: dict[Any, Callable[..., Any]] = {}
"""By ATen operator. A rule takes a Writer and all the operator's arguments, and gives its result or its first few."""


def rule(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Takes names such as "relu" and "add.Tensor"."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        for name in names:
            packet, _, overload = name.partition(".")
            RULES[getattr(getattr(torch.ops.aten, packet), overload or "default")] = function
        return function

    return register
