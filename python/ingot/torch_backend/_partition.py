"""Putting engines in the place of a graph's operators.

Nodes get turns. PyTorch has the even ones, for random draws and whatever has no rule, and an engine each odd one. Most
graphs are one engine. Views and fills have no turn of their own: each side that reads one makes it for itself, so an
output that is a view shares its memory just as it would without compiling.
"""

import logging
import operator
from collections.abc import Callable, Iterable
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.utils._pytree import tree_leaves

from ingot.torch_backend._draws import draw_ahead, is_random
from ingot.torch_backend._sizes import Sizes, layout_of, memory_order
from ingot.torch_backend._stage import Stage
from ingot.torch_backend._translation import has_rule, producer, tensor_inputs, translate
from ingot.torch_backend._writer import Passed, Value


def with_engines(module: GraphModule, weights: set[Node], options: dict[str, Any]) -> GraphModule:
    """`weights` are the inputs that are expected to keep their values. It changes `module`."""
    graph, sizes = module.graph, Sizes(module.graph)
    sizes.free_from_tensors(graph)
    draw_ahead(graph, sizes)
    partition = _Partition(graph, sizes)
    partition.report()
    partition.rewrite(weights | set(graph.find_nodes(op="get_attr")), options)
    module.recompile()
    return module


def _tensors(node: Node) -> list[torch.Tensor]:
    return [each for each in tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor)]


def _is_view(node: Node) -> bool:
    return bool(getattr(producer(node).target, "is_view", False))


def _is_ordered(node: Node) -> bool:
    """Operators from outside ATen may draw too."""
    return is_random(node) or getattr(node.target, "namespace", "aten") != "aten"


def _eagerly(nodes: list[Node], arguments: list[Node], outputs: list[Node]) -> Callable[..., list[torch.Tensor]]:
    """What an engine for these nodes would give, from PyTorch."""
    graph = Graph()
    copies = {node: graph.placeholder(f"argument_{index}") for index, node in enumerate(arguments)}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])
    orders = [memory_order(node.meta["val"]) for node in outputs]

    def run(*values: Any) -> list[torch.Tensor]:
        results = zip(Interpreter(torch.nn.Module(), graph=graph).run(*values), orders, strict=True)
        return [result.permute(order).clone(memory_format=torch.contiguous_format) for result, order in results]

    return run


class _Partition:
    def __init__(self, graph: Graph, sizes: Sizes) -> None:
        self._graph, self._sizes = graph, sizes
        self._nodes = list(graph.nodes)
        devices = (tensor.device for node in self._nodes for tensor in _tensors(node))
        self._device = next((each for each in devices if each.type == "cuda"), torch.device("cpu"))
        operators = {node for node in self._nodes if self._suits_an_engine(node)}
        written = {node for node in self._nodes if producer(node) in operators}
        self._shared = {node for node in written if _is_view(node) or not tensor_inputs(node)}
        self._engine_nodes = written - self._shared
        self._turns = self._take_turns()

    def _suits_an_engine(self, node: Node) -> bool:
        results = _tensors(node)
        return (
            bool(results)
            and results[0].device == self._device
            and self._sizes.knows([each.meta.get("val") for each in (node, *node.all_input_nodes)])
            and (_is_view(node) or all(memory_order(each) is not None and not each.is_neg() for each in results))
            and has_rule(node)
        )

    def _take_turns(self) -> dict[Node, int]:
        turns: dict[Node, int] = {}
        last_ordered = 0
        for node in self._nodes:
            turn = max((turns[each] for each in node.all_input_nodes), default=0)
            if node in self._engine_nodes:
                turn += 1 - turn % 2
            elif node not in self._shared:
                turn += turn % 2
                if _is_ordered(node):
                    turn = last_ordered = max(turn, last_ordered)
            turns[node] = turn
        return turns

    def report(self) -> None:
        names = {
            str(node.target)
            for node in self._nodes
            if node.op == "call_function" and node is producer(node) and node not in self._engine_nodes
            if _tensors(node) and tensor_inputs(node) and not _is_view(node) and not is_random(node)
        }
        if names:
            logging.getLogger("ingot").warning("PyTorch runs these between engines: %s", ", ".join(sorted(names)))

    def _with_shared(self, nodes: Iterable[Node]) -> set[Node]:
        """These, and the views and fills that they read."""
        found, pending = set(nodes), list(nodes)
        while pending:
            new = self._shared.intersection(pending.pop().all_input_nodes) - found
            found |= new
            pending += new
        return found

    def rewrite(self, weights: set[Node], options: dict[str, Any]) -> None:
        *body, output = self._nodes
        pytorchs = self._with_shared(set(self._nodes) - self._engine_nodes - self._shared)
        stages = {
            turn: self._with_shared([node for node in self._engine_nodes if self._turns[node] == turn])
            for turn in {self._turns[node] for node in self._engine_nodes}
        }
        read = {
            source
            for side in (pytorchs, *stages.values())
            for node in side
            for source in node.all_input_nodes
            if source not in side
        }
        results: dict[Node, Node] = {}
        with self._graph.inserting_before(output):
            for turn in range(max(self._turns.values()) + 1):
                nodes = [node for node in body if node in stages.get(turn, ())]
                if outputs := [node for node in nodes if node in read and node in self._engine_nodes]:
                    results |= zip(outputs, self._call_engine(nodes, outputs, weights, options), strict=True)
                for node in body:
                    if node in pytorchs and self._turns[node] == turn and node.op != "placeholder":
                        output.prepend(node)
        for node, result in results.items():
            node.replace_all_uses_with(result)
        for node in reversed(body):
            if node not in pytorchs:
                self._graph.erase_node(node)
        self._graph.lint()

    def _call_engine(self, nodes: list[Node], outputs: list[Node], weights: set[Node], options: dict[str, Any]) -> Any:
        read = {source for node in nodes for source in tensor_inputs(node)} - set(nodes)
        inputs = [node for node in self._nodes if node in read]
        writer = translate(nodes, inputs, outputs)
        constant = [index for index, node in enumerate(inputs) if node in weights and self._can_be_constant(node)]
        varying = [node for index, node in enumerate(inputs) if index not in constant]
        if all(node.meta["val"].device != self._device for node in varying):
            # A run takes its outputs' library, device and stream from an input.
            writer.input(Passed(sympy.Integer(1)), Value("", torch.uint8, (1,)))
        arguments = [self._pass(each) if isinstance(each, Passed) else each for each in writer.sources]
        tensors = read.union(nodes)
        arguments += dict.fromkeys(each for node in nodes for each in node.all_input_nodes if each not in tensors)
        stage = Stage(
            writer.graph, constant, _eagerly(nodes, arguments, outputs), **{"device": self._device, **options}
        )
        call = self._graph.call_function(stage.runner(), tuple(arguments))
        return [self._result(call, index, node.meta["val"]) for index, node in enumerate(outputs)]

    @staticmethod
    def _can_be_constant(node: Node) -> bool:
        weight = node.meta["val"]
        return all(isinstance(size, int) for size in layout_of(weight)[0]) and not weight.is_neg()

    def _pass(self, passed: Passed) -> Node:
        number = self._sizes.node(self._graph, passed.number)
        if passed.is_length:
            return self._graph.call_function(torch.empty, (number,), {"dtype": passed.dtype, "device": self._device})
        return self._graph.call_function(torch.scalar_tensor, (number,), {"dtype": passed.dtype, "device": "cpu"})

    def _result(self, call: Node, index: int, like: torch.Tensor) -> Node:
        result = self._graph.call_function(operator.getitem, (call, index))
        layout = [[self._sizes.node(self._graph, each) for each in part] for part in layout_of(like)]
        return self._graph.call_method("as_strided_", (result, *layout))
