"""Dynamic sizes and other numbers, as formulas over the numbers that a graph takes."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import sympy
import torch
from torch.fx import Graph
from torch.utils._pytree import tree_leaves

Size: TypeAlias = Any
"""An int, or a SymPy formula. Unlike a SymInt, it can be compared without adding a guard."""

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def formula(number: Any) -> Size:
    if not isinstance(number, SYMBOLIC):
        return number
    expression = number.node.expr
    return int(expression) if expression.is_Integer else expression


def layout_of(tensor: torch.Tensor) -> tuple[list[Size], list[Size]]:
    return [formula(size) for size in tensor.shape], [formula(stride) for stride in tensor.stride()]


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """Its axes from the outermost in, or None unless its elements fill their storage from the start."""
    shape, strides = ([_example(each) for each in part] for part in (tensor.shape, tensor.stride()))
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    ordered, filled = sorted(axes, key=strides.__getitem__), 1
    for axis in ordered:
        if strides[axis] != filled and 0 not in shape:
            return None
        filled *= shape[axis]
    order = [ordered.pop() if axis in axes else axis for axis in range(len(shape))]
    return order if _example(tensor.storage_offset()) == 0 else None


def _example(size: Any) -> int:
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


class Sizes:
    def __init__(self, graph: Graph) -> None:
        numbers = [node for node in graph.find_nodes(op="placeholder") if isinstance(node.meta.get("val"), SYMBOLIC)]
        self._sources = {formula(node.meta["val"]): node for node in numbers}

    def knows(self, values: Any) -> bool:
        """False if a size or a number among them depends on data."""
        for value in tree_leaves(values):
            is_tensor = isinstance(value, torch.Tensor)
            if is_tensor and value.layout != torch.strided:
                return False
            for number in (*value.shape, *value.stride(), value.storage_offset()) if is_tensor else (value,):
                if isinstance(number, SYMBOLIC) and not number.node.expr.free_symbols <= self._sources.keys():
                    return False
        return True

    def node(self, graph: Graph, size: Size) -> Any:
        """Adds what works `size` out."""
        if not isinstance(size, sympy.Basic):
            return size
        if size in self._sources:
            return self._sources[size]
        symbols = list(size.free_symbols)
        return graph.call_function(_evaluator(size, symbols), tuple(self._sources[each] for each in symbols))

    def free_from_tensors(self, graph: Graph) -> None:
        """A tensor would have to leave its engine to be asked for its size."""
        for node in list(graph.nodes):
            value = node.meta.get("val")
            if node.op == "call_function" and isinstance(value, torch.SymInt) and self.knows(value):
                with graph.inserting_before(node):
                    arguments = (self.node(graph, formula(value)),)
                node.target, node.args, node.kwargs = int, arguments, {}


def _evaluator(size: Size, symbols: list[Size]) -> Callable[..., float]:
    @functools.lru_cache(maxsize=1024)
    def evaluate(*values: float) -> float:
        result = size.xreplace({symbol: sympy.sympify(value) for symbol, value in zip(symbols, values, strict=True)})
        return int(result) if size.is_integer else float(result)

    return evaluate
