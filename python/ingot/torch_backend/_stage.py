"""Building and running the engines for one part of a graph, as its weights change."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

import onnx
from ingot import Context, Engine, Error
from ingot.errors import ArgumentError
from ingot.torch_backend._snapshot import Snapshot
from ingot.torch_backend._writer import OPSET

MOST_ENGINES = 16


class Built(NamedTuple):
    context: Context
    inputs: dict[str, int]
    """The position of each among the arguments."""
    snapshot: Snapshot


class Stage:
    """Weights are constants, so that they can be folded and packed, and a change to one builds another engine.

    A weight that goes on changing becomes an input. Modules of one class share a graph, so there is an engine for each
    set of addresses. If a build fails, `eager` runs in its place from then on. It takes the same arguments.
    """

    def __init__(
        self,
        graph: onnx.GraphProto,
        weights: list[int],
        eager: Callable[..., list[torch.Tensor]],
        frozen_weights: bool = False,
        **options: Any,
    ):
        self._graph, self._weights, self._eager, self._is_frozen = graph, weights, eager, frozen_weights
        self._options = {"engine_cache": True, **options}
        self._has_failed = False
        self._engines: dict[tuple[int, ...], Built] = {}
        self._changed_before: set[int] = set()

    def runner(self) -> Callable[..., list[torch.Tensor]]:
        """A plain function, which is what an FX graph can call."""

        def run_engine(*values: torch.Tensor) -> list[torch.Tensor]:
            built = None if self._has_failed else self._engine_for(values)
            if built is None:
                return self._eager(*values)
            context, inputs, _ = built
            return list(context.run({name: values[index] for name, index in inputs.items()}).values())

        return run_engine

    def _addresses(self, values: Sequence[torch.Tensor]) -> tuple[int, ...]:
        return tuple([values[index].data_ptr() for index in self._weights])

    def _engine_for(self, values: Sequence[torch.Tensor]) -> Built | None:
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
        try:
            self._engines[self._addresses(values)] = built = self._build(values)
        except Error as error:
            if isinstance(error, ArgumentError):  # The caller's own options are at fault.
                raise
            logging.getLogger("ingot").warning("PyTorch runs a part that Ingot could not build: %s", error)
            self._has_failed = True
            return None
        return built

    def _make_inputs(self, weights: set[int]) -> None:
        if weights:
            self._weights = [index for index in self._weights if index not in weights]
            self._engines.clear()

    def _build(self, values: Sequence[torch.Tensor]) -> Built:
        weights = {index: values[index].detach() for index in self._weights}
        snapshot = Snapshot(weights, is_checked=not self._is_frozen)
        inputs = {each.name: index for index, each in enumerate(self._graph.input) if index not in weights}
        model = onnx.helper.make_model(self._graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)])
        del model.graph.input[:]
        model.graph.input.extend(self._graph.input[index] for index in inputs.values())
        named = {self._graph.input[index].name: weight for index, weight in weights.items()}
        return Built(Engine.build(model, weights=named, **self._options).context(), inputs, snapshot)
