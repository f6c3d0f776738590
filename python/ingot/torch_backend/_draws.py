"""Random operators stay with PyTorch's generators, so they follow its seeds and draw what it would."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from ingot.torch_backend._sizes import Sizes, layout_of
from ingot.torch_backend._translation import arguments_of

aten = torch.ops.aten

_IGNORE_THEIR_INPUT = {
    aten.bernoulli.p,
    aten.exponential.default,
    aten.normal_functional.default,
    aten.rand_like.default,
    aten.randint_like.default,
    aten.randint_like.low_dtype,
    aten.randn_like.default,
    aten.uniform.default,
}


def is_random(node: Node) -> bool:
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_tagged and arguments_of(node).get("dropout_p") != 0


def draw_ahead(graph: Graph, sizes: Sizes) -> None:
    """Frees each draw from the tensor whose shape it takes, so that it can come before an engine and not divide it."""
    for node in list(graph.nodes):
        is_dropout = node.target is aten.native_dropout.default and node.args[2] is not False
        if not (is_dropout or node.target in _IGNORE_THEIR_INPUT):
            continue
        x = node.args[0]
        like = x.meta["val"]
        if not sizes.knows(like):
            continue
        with graph.inserting_before(node):
            layout = [[sizes.node(graph, each) for each in part] for part in layout_of(like)]
            blank = graph.call_function(_blank, (*layout, like.dtype, like.device))
        node.replace_input_with(x, blank)
        if is_dropout:
            _apply_mask(graph, node, x)


def _blank(shape: list[int], strides: list[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def _apply_mask(graph: Graph, dropout: Node, x: Node) -> None:
    def add(function: Any, like: Any, *arguments: Any) -> Node:
        node = graph.call_function(function, arguments)
        node.meta["val"] = like
        return node

    values, masks = dropout.meta["val"]
    share = 1 - dropout.args[1]
    for result in [user for user in dropout.users if user.args[1] == 0]:
        with graph.inserting_before(result):
            kept = add(aten.mul.Tensor, values, x, add(operator.getitem, masks, dropout, 1))
            result.replace_all_uses_with(add(aten.mul.Tensor, values, kept, 1 / share if share else 0.0))
        graph.erase_node(result)
