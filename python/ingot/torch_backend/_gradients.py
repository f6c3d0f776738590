"""What a forward pass keeps for the backward pass, which PyTorch runs."""

from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._functorch.partitioners import _extract_fwd_bwd_modules, default_partition
from torch.fx import GraphModule, Node

from ingot.torch_backend._draws import is_random
from ingot.torch_backend._translation import RULES, producer


def _can_be_repeated(node: Node) -> bool:
    return producer(node).target in RULES and not is_random(producer(node))


def recompute_in_backward(joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **options: Any) -> Any:
    """Keeps no activations, so a call outside no_grad() is fused as well as one inside it."""
    results = joint.graph.output_node().meta["desc"]
    if any(isinstance(each, InputMutationAOTOutput) for each in results):  # The inputs will not be as they were.
        return default_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **options)
    kept = [
        node
        for node in joint.graph.nodes
        if (node.name.startswith("primals") or node.meta.get("partitioner_tag") == "is_forward")
        and not node.name.startswith("tangents")
        and not _can_be_repeated(node)
    ]
    tensors = [node for node in kept if isinstance(node.meta.get("val"), torch.Tensor)]
    numbers = [node for node in kept if isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat)]
    return _extract_fwd_bwd_modules(joint, tensors, numbers, num_fwd_outputs=num_fwd_outputs)
