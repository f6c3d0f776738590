"""torch.compile(model, backend="ingot", options={...}), where the options are those of Engine.build()."""

import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ingot import Context, Engine
from ingot.errors import ArgumentError

OPSET = 20
MOST_ENGINES = 16
MOST_ERROR = 3e-2  # As for verifying an engine in FP16.


class Argument(NamedTuple):
    """One of the values that TorchDynamo passes to a graph: a weight, an input, a dynamic size or another number."""

    is_weight: bool = False
    is_input: bool = False
    dynamic_axes: tuple[tuple[int, str], ...] = ()
    size_of: tuple[int, int] | None = None
    """The argument and axis whose size this is."""


def classify(graph: torch.fx.GraphModule, examples: Sequence[Any]) -> list[Argument]:
    nodes = graph.graph.find_nodes(op="placeholder")
    values = [node.meta["example_value"] for node in nodes]
    # Tracing would take whatever item() gives for a constant. A float that varies is passed as a tensor, and so read.
    numbers = {node.args[0] for node in graph.graph.find_nodes(op="call_method", target="item")}
    if not numbers <= set(nodes):
        raise ArgumentError("the model reads a tensor with item(). Leave capture_scalar_outputs and fullgraph off")
    sizes = {
        str(size): (index, axis)
        for index, value in enumerate(values)
        if isinstance(value, torch.Tensor)
        for axis, size in enumerate(value.shape)
        if isinstance(size, torch.SymInt)
    }
    arguments = []
    for node, value, example in zip(nodes, values, examples, strict=True):
        if node in numbers:
            arguments.append(Argument())
        elif not isinstance(value, torch.Tensor):
            arguments.append(Argument(size_of=sizes.get(str(value))))
        elif value._version > 0:
            raise ArgumentError("the model changes an input or a buffer in place. Call eval(), or return a new tensor")
        elif isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type"):
            arguments.append(Argument(is_weight=True))
        else:
            axes = tuple((axis, str(size)) for axis, size in enumerate(value.shape) if not str(size).isdigit())
            arguments.append(Argument(is_input=True, dynamic_axes=axes))
    return arguments


class Frozen(torch.nn.Module):
    """The graph as a function of its inputs alone, so that weights become constants and can be folded and packed."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: list[Argument], values: Sequence[Any]) -> None:
        super().__init__()
        self.function, self.arguments = graph, arguments
        self.values = [value.detach() if isinstance(value, torch.Tensor) else value for value in values]

    def forward(self, *inputs: torch.Tensor) -> Any:
        remaining = iter(inputs)
        pairs = zip(self.arguments, self.values, strict=True)
        values = [next(remaining) if argument.is_input else value for argument, value in pairs]
        for index, argument in enumerate(self.arguments):
            if argument.size_of is not None:
                values[index] = values[argument.size_of[0]].size(argument.size_of[1])
        return self.function(*values)


class Built(NamedTuple):
    context: Context
    inputs: dict[str, int]
    """The argument behind each input that the graph really uses."""
    weights: list[Any]
    """Held so that their addresses, which are part of the key, are not reused."""
    proven_sizes: set[tuple[int, ...]]


class CompiledGraph:
    """Builds an engine at the first call, and another whenever the weights have changed.

    Tracing may take a dynamic size for a constant. So at each new size an engine must first agree with PyTorch, and
    where none does, one is traced at that size.
    """

    def __init__(self, graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any]) -> None:
        self._graph, self._options = graph, options
        self._arguments = classify(graph, examples)
        self._weights = [index for index, each in enumerate(self._arguments) if each.is_weight]
        self._numbers = [index for index, each in enumerate(self._arguments) if each == Argument()]
        self._axes = [(index, axis) for index, each in enumerate(self._arguments) for axis, _ in each.dynamic_axes]
        results = graph.graph.find_nodes(op="output")[0].args[0]
        self._is_tensor = [isinstance(node.meta["example_value"], torch.Tensor) for node in results]
        self._engines: deque[tuple[tuple[Any, ...], Built]] = deque(maxlen=MOST_ENGINES)

    def __call__(self, *values: Any) -> list[Any]:
        weights = [values[index] for index in self._weights]
        key = (*map(_identity, weights), *[_number(values[index]) for index in self._numbers])
        sizes = tuple(values[index].size(axis) for index, axis in self._axes)
        candidates = [built for its_key, built in self._engines if its_key == key]
        built = next((each for each in candidates if sizes in each.proven_sizes), None)
        built = built or next((each for each in candidates if self._agrees(each, values)), None)
        if built is None:
            built = self._build(values, weights)
            self._engines.appendleft((key, built))
        built.proven_sizes.add(sizes)
        return self._run(built, values)

    def _run(self, built: Built, values: Sequence[Any]) -> list[Any]:
        if not built.inputs:  # Nothing varies, and there would be no tensor to tell the outputs' library and device.
            return list(self._graph(*values))
        outputs = built.context.run({name: values[index] for name, index in built.inputs.items()}).values()
        return [
            output if is_tensor else output.item() for output, is_tensor in zip(outputs, self._is_tensor, strict=True)
        ]

    def _agrees(self, built: Built, values: Sequence[Any]) -> bool:
        try:
            with torch.no_grad():
                return all(map(_is_close, self._run(built, values), self._graph(*values)))
        except ArgumentError:
            return False

    def _build(self, values: Sequence[Any], weights: list[Any]) -> Built:
        inputs = {f"input_{index}": index for index, each in enumerate(self._arguments) if each.is_input}
        devices = [value.device for value in values if isinstance(value, torch.Tensor)]
        device = next((each for each in devices if each.type != "cpu"), "cpu")
        with tempfile.TemporaryDirectory() as folder, torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # TorchDynamo already guards all that tracing warns of.
            file = Path(folder) / "model.onnx"
            torch.onnx.export(
                Frozen(self._graph, self._arguments, values),
                tuple(values[index] for index in inputs.values()),
                str(file),
                input_names=list(inputs),
                dynamic_axes={name: dict(self._arguments[index].dynamic_axes) for name, index in inputs.items()},
                opset_version=OPSET,
                do_constant_folding=False,
                dynamo=False,
            )
            engine = Engine.build(file, **{"device": device, **self._options})
        return Built(engine.context(), {each.name: inputs[each.name] for each in engine.inputs}, weights, set())


def _is_close(ours: Any, theirs: Any) -> bool:
    ours, theirs = torch.as_tensor(ours), torch.as_tensor(theirs)
    if ours.shape != theirs.shape or not theirs.is_floating_point():
        return bool(torch.equal(ours, theirs))
    ours, theirs = (each.float().nan_to_num(posinf=0, neginf=0) for each in (ours, theirs))
    return bool((ours - theirs).norm() <= MOST_ERROR * theirs.norm())


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


def _identity(weight: torch.Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


def compile_graph(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None, mode: str | None = None
) -> Callable[..., list[Any]]:
    """Every `mode` gives the same: an engine is always tuned, and runs as a CUDA graph."""
    return CompiledGraph(graph, examples, options or {})
