"""From ATen nodes to an ONNX graph."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node
from torch.fx.node import map_arg

from ingot.torch_backend import _elementwise, _layers, _movement  # noqa: F401 (They fill RULES.)
from ingot.torch_backend._sizes import SYMBOLIC, formula, memory_order
from ingot.torch_backend._writer import RULES, NoRule, Value, Writer, require


def producer(node: Node) -> Node:
    """The operator behind a node, which may only pick one of its results."""
    return node.args[0] if node.target is operator.getitem else node


def arguments_of(node: Node) -> dict[str, Any]:
    """All of them, in the operator's order."""
    return {
        each.name: node.args[index] if index < len(node.args) else node.kwargs.get(each.name, each.default_value)
        for index, each in enumerate(node.target._schema.arguments)
    }


def tensor_inputs(node: Node) -> list[Node]:
    return [each for each in node.all_input_nodes if not isinstance(each.meta.get("val"), (*SYMBOLIC, int, float))]


def has_rule(node: Node) -> bool:
    """Whether the operator can be written with these arguments, and gives all the results that are used."""
    if node.target not in RULES:
        return False
    try:
        translate([node, *(user for user in node.users if user.target is operator.getitem)], tensor_inputs(node), [])
    except NoRule:
        return False
    return True


def translate(nodes: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node]) -> Writer:
    """Each output's axes are put in the order that they have in PyTorch's memory."""
    writer = Writer()
    values: dict[Node, Any] = {node: writer.input(node, Value.like(node.meta.get("val"))) for node in inputs}
    with unset_fake_temporarily():
        for node in nodes:
            values[node] = _write(writer, node, values)
        for node in outputs:
            order = memory_order(node.meta["val"])
            writer.output(
                writer.op("Transpose", values[node], perm=order) if order else writer.op("Identity", values[node])
            )
    return writer


def _write(writer: Writer, node: Node, values: dict[Node, Any]) -> Any:
    expected = node.meta["val"]
    if node.target is operator.getitem:
        results, index = values[node.args[0]], node.args[1]
        require(index < len(results))
        return results[index]

    def typed(result: Any, like: Any) -> Value:
        return Value.like(like, writer.cast(result, like.dtype))

    is_single = isinstance(expected, torch.Tensor)
    writer.scope, writer.result = node.name, Value.like(expected if is_single else next(iter(expected), None))
    arguments = map_arg(
        tuple(arguments_of(node).values()), lambda each: values[each] if each in values else formula(each.meta["val"])
    )
    results = RULES[node.target](writer, *arguments)
    if is_single:
        return typed(results, expected)
    return list(map(typed, results if isinstance(results, list) else [results], expected))
