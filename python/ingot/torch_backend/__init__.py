"""torch.compile(model, backend="ingot", options={...}). The options are Engine.build()'s, and `frozen_weights`.

AOTAutograd turns a graph into pure ATen operators, and itself sees to changed inputs, aliases, autocast and gradients.
Those operators are written out as ONNX, with the types and strides that PyTorch has worked out for them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext

from ingot.torch_backend._decompositions import decompositions
from ingot.torch_backend._gradients import recompute_in_backward
from ingot.torch_backend._partition import with_engines


def compile_graph(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """Every `mode` gives the same: an engine is always tuned, and runs as a CUDA graph."""

    def compile_forward(forward: torch.fx.GraphModule, _: Sequence[Any]) -> Any:
        facts = TracingContext.get().fw_metadata
        unchanged = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
        weights = {node for index, node in enumerate(forward.graph.find_nodes(op="placeholder")) if index in unchanged}
        return make_boxed_func(with_engines(forward, weights, options or {}).forward)

    backend = aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=lambda backward, _: make_boxed_func(backward.forward),
        partition_fn=recompute_in_backward,
        decompositions=decompositions(),
    )
    compiled: Callable[..., Any] = backend(graph, examples)
    return compiled
