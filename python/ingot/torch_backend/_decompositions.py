"""Operators that have no rule, in terms of those that have."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from ingot.torch_backend._translation import RULES

aten = torch.ops.aten

_BEYOND_THE_CORE = [
    aten._adaptive_avg_pool2d,
    aten._fused_rms_norm,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten.cudnn_batch_norm,
    aten.elu,
    aten.floor_divide,
    aten.grid_sampler_2d,
    aten.linalg_vector_norm,
    aten.native_batch_norm,
    aten.upsample_bicubic2d,
    aten.upsample_bilinear2d,
    aten.upsample_nearest2d,
]


def _attention_layer(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """The fast path of nn.MultiheadAttention."""
    parts = zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    q, k, v = (torch.nn.functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in parts)
    scores = q @ k.transpose(2, 3) * (width // heads) ** -0.5
    if mask is not None:
        is_padding = mask_type == 1 and mask.dim() == 2
        scores = scores.masked_fill((mask[:, None, None] if is_padding else mask).bool(), -torch.inf)
    shares = scores.softmax(-1)
    result = torch.nn.functional.linear((shares @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, (shares.mean(1) if average_weights else shares) if need_weights else None


def _encoder_layer(
    x: Any, width: int, heads: int, *rest: Any, mask: Any = None, mask_type: int | None = None
) -> torch.Tensor:
    """The fast path of nn.TransformerEncoderLayer."""
    functional = torch.nn.functional
    projections, (use_gelu, norm_first, epsilon) = rest[:4], rest[4:7]
    first_norm, second_norm, widen, narrow = (rest[index : index + 2] for index in (7, 9, 11, 13))
    mask, mask_type = (*rest[15:], mask, mask_type)[0], rest[16] if len(rest) > 16 else mask_type

    def attend(x: Any) -> Any:
        return _attention_layer(x, x, x, width, heads, *projections, mask, False, False, mask_type)[0]  # type: ignore

    def feed_forward(x: Any) -> Any:
        return functional.linear(
            (functional.gelu if use_gelu else functional.relu)(functional.linear(x, *widen)), *narrow
        )

    for branch, norm in (attend, first_norm), (feed_forward, second_norm):
        if norm_first:
            x = x + branch(functional.layer_norm(x, [width], *norm, epsilon))
        else:
            x = functional.layer_norm(x + branch(x), [width], *norm, epsilon)
    return x


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Random operators are left whole, so that they draw the numbers that they draw without compiling."""
    table = {**core_aten_decompositions(), **get_decompositions(_BEYOND_THE_CORE)}
    table[aten.celu.default] = lambda x, alpha=1.0: aten.elu(x, alpha, 1, 1 / alpha)
    table[aten._native_multi_head_attention.default] = _attention_layer
    table[aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    return {
        operator: function
        for operator, function in table.items()
        if operator not in RULES and torch.Tag.nondeterministic_seeded not in getattr(operator, "tags", ())
    }
