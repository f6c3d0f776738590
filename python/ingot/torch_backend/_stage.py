"""Building and running the engines for one part of a graph, as its weights change."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

import onnx
from ingot import Context, Engine
from ingot.torch_backend._snapshot import Snapshot
from ingot.torch_backend._writer import OPSET, bytes_of

MOST_ENGINES = 16
ALIGNMENT = 64


class Built(NamedTuple):
    context: Context
    inputs: dict[str, int]
    """The position of each among the arguments."""
    snapshot: Snapshot


class Stage:
    """Weights are constants, so that they can be folded and packed, and a change to one builds another engine.

    A weight that goes on changing becomes an input. Modules of one class share a graph, so there is an engine for each
    set of addresses.
    """

    def __init__(self, graph: onnx.GraphProto, weights: list[int], frozen_weights: bool = False, **options: Any):
        self._graph, self._weights, self._is_frozen, self._options = graph, weights, frozen_weights, options
        self._engines: dict[tuple[int, ...], Built] = {}
        self._changed_before: set[int] = set()

    def runner(self) -> Callable[..., list[torch.Tensor]]:
        """A plain function, which is what an FX graph can call."""

        def run_engine(*values: torch.Tensor) -> list[torch.Tensor]:
            context, inputs, _ = self._engine_for(values)
            return list(context.run({name: values[index] for name, index in inputs.items()}).values())

        return run_engine

    def _addresses(self, values: Sequence[torch.Tensor]) -> tuple[int, ...]:
        return tuple([values[index].data_ptr() for index in self._weights])

    def _engine_for(self, values: Sequence[torch.Tensor]) -> Built:
        addresses = self._addresses(values)
        if built := self._engines.get(addresses):
            changed = built.snapshot.changed()
            if not changed:
                return built
            del self._engines[addresses], built
            self._make_inputs(changed & self._changed_before)
            self._changed_before |= changed
        elif len(self._engines) == MOST_ENGINES:
            columns = zip(self._weights, addresses, *self._engines, strict=True)
            self._make_inputs({index for index, *seen in columns if len(set(seen)) > 1})
        self._engines[self._addresses(values)] = built = self._build(values)
        return built

    def _make_inputs(self, weights: set[int]) -> None:
        if weights:
            self._weights = [index for index in self._weights if index not in weights]
            self._engines.clear()

    def _build(self, values: Sequence[torch.Tensor]) -> Built:
        weights = {index: values[index].detach() for index in self._weights}
        snapshot = Snapshot(weights, is_checked=not self._is_frozen)
        with tempfile.TemporaryDirectory() as folder:
            engine = Engine.build(_save(self._graph, weights, Path(folder)), **self._options)
        inputs = {each.name: index for index, each in enumerate(self._graph.input) if index not in weights}
        return Built(engine.context(), inputs, snapshot)


def _save(graph: onnx.GraphProto, weights: dict[int, torch.Tensor], folder: Path) -> Path:
    """The weights go in a file of their own, since a model's cannot pass 2 GB."""
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)])
    del model.graph.input[:]
    model.graph.input.extend(each for index, each in enumerate(graph.input) if index not in weights)
    with (folder / "weights").open("wb") as file:
        for index, weight in weights.items():
            declared = graph.input[index]
            stored = model.graph.initializer.add(
                name=declared.name, data_type=declared.type.tensor_type.elem_type, dims=weight.shape
            )
            if weight.numel() == 0:
                continue
            stored.data_location = onnx.TensorProto.EXTERNAL
            file.write(bytes(-file.tell() % ALIGNMENT))
            for key, value in {"location": "weights", "offset": file.tell(), "length": weight.nbytes}.items():
                stored.external_data.add(key=key, value=str(value))
            file.write(bytes_of(weight))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"
