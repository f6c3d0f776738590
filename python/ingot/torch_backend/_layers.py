"""Rules for products, windows, norms and reductions."""

import math
from typing import Any

import torch

from ingot.torch_backend._movement import reshape
from ingot.torch_backend._sizes import Size
from ingot.torch_backend._writer import HALVES, Value, Writer, require, rule


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALVES else dtype


def _each(numbers: list[int], count: int) -> list[int]:
    """One number stands for every axis."""
    return list(numbers) * count if len(numbers) == 1 else list(numbers)


@rule("mm", "bmm")
def _product(w: Writer, a: Value, b: Value) -> str:
    return w.op("MatMul", a, b)


@rule("addmm")
def _affine(w: Writer, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> str:
    require(a.dtype.is_floating_point)
    return w.op("Gemm", a, b, None if beta == 0 else bias, alpha=alpha * 1.0, beta=beta * 1.0)


@rule("convolution")
def _convolve(w: Writer, x: Value, weight: Value, bias: Value | None, *settings: Any) -> str:
    strides, pads, dilations, is_transposed, output_pads, groups = settings
    require(x.dtype.is_floating_point)
    axes = x.rank - 2
    window = {"strides": _each(strides, axes), "pads": _each(pads, axes) * 2, "dilations": _each(dilations, axes)}
    if is_transposed:
        return w.op("ConvTranspose", x, weight, bias, group=groups, output_padding=_each(output_pads, axes), **window)
    return w.op("Conv", x, weight, bias, group=groups, **window)


def _pooling(axes: int) -> None:
    def pool(
        w: Writer, kind: str, x: Value, kernel: list[int], strides: list[int], pads: list[int], **rest: Any
    ) -> str:
        require(x.dtype.is_floating_point)
        batched = x if x.rank == axes + 2 else w.op("Unsqueeze", x, [0])
        window = {"kernel_shape": _each(kernel, axes), "strides": _each(strides or kernel, axes)}
        result = w.op(kind, batched, pads=_each(pads, axes) * 2, **window, **rest)
        return result if x.rank == axes + 2 else w.op("Squeeze", result, [0])

    @rule(f"max_pool{axes}d_with_indices")
    def largest(w: Writer, x: Value, kernel: Any, strides: Any, pads: Any, dilations: Any, ceil: bool) -> str:
        return pool(w, "MaxPool", x, kernel, strides, pads, dilations=_each(dilations, axes), ceil_mode=ceil)

    @rule(f"avg_pool{axes}d")
    def mean(w: Writer, x: Value, kernel: Any, strides: Any, pads: Any, ceil: bool, count_pads: bool, by: Any) -> str:
        require(by is None)
        return pool(w, "AveragePool", x, kernel, strides, pads, ceil_mode=ceil, count_include_pad=count_pads)


_pooling(2)
_pooling(3)


def _scale_and_bias(w: Writer, scale: Value | None, bias: Value | None, shape: list[Size]) -> list[Any]:
    return [scale or w.op("Expand", w.cast(1), shape), bias or w.op("Expand", w.cast(0), shape)]


@rule("_native_batch_norm_legit_no_training")
def _batch_norm(w: Writer, x: Value, scale: Any, bias: Any, mean: Value, variance: Value, _: Any, epsilon: Any) -> str:
    affine = _scale_and_bias(w, scale, bias, [x.shape[1]])
    return w.op("BatchNormalization", x, *affine, mean, variance, epsilon=epsilon * 1.0)


@rule("native_layer_norm")
def _layer_norm(w: Writer, x: Value, shape: list[Size], scale: Any, bias: Any, epsilon: Any) -> str:
    affine = _scale_and_bias(w, scale, bias, shape)
    return w.op("LayerNormalization", x, *affine, axis=-len(shape), epsilon=epsilon * 1.0)


@rule("native_group_norm")
def _group_norm(w: Writer, x: Value, scale: Any, bias: Any, *settings: Any) -> str:
    _, channels, _, groups, epsilon = settings
    affine = _scale_and_bias(w, scale, bias, [channels])
    return w.op("GroupNormalization", x, *affine, num_groups=groups, epsilon=epsilon * 1.0)


@rule("_softmax")
def _softmax(w: Writer, x: Value, axis: int, _: bool) -> str:
    require(x.rank)
    return w.op("Softmax", w.cast(x), axis=axis)


@rule("_log_softmax")
def _log_softmax(w: Writer, x: Value, axis: int, _: bool) -> str:
    require(x.rank)
    return w.op("LogSoftmax", w.cast(x), axis=axis)


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attend(w: Writer, q: Value, k: Value, v: Value, dropout: float, is_causal: bool, mask: Any, scale: Any) -> str:
    require(dropout == 0 and scale != 0)
    return w.op("Attention", q, k, v, mask, is_causal=is_causal, scale=None if scale is None else scale * 1.0)


@rule("_scaled_dot_product_flash_attention")
def _attend_unmasked(w: Writer, q: Value, k: Value, v: Value, dropout: float, is_causal: bool, *rest: Any) -> str:
    return _attend(w, q, k, v, dropout, is_causal, None, rest[-1])


@rule("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def _attend_masked(w: Writer, q: Value, k: Value, v: Value, mask: Any, *rest: Any) -> str:
    _, dropout, is_causal, *_, scale = rest
    return _attend(w, q, k, v, dropout, is_causal, mask, scale)


def _axes(x: Value, axes: int | list[int] | None) -> list[int]:
    """None and an empty list both mean all."""
    if x.rank == 0:
        return []
    return [axes] if isinstance(axes, int) else list(axes or range(x.rank))


def _reduce(w: Writer, kind: str, x: Value, axes: Any, keep: bool, dtype: torch.dtype) -> str:
    operand = w.cast(w.cast(x), torch.uint8 if dtype == torch.bool else dtype)
    return w.op(kind, operand, _axes(x, axes), keepdims=keep) if x.rank else operand


def _reduction(kind: str, *names: str) -> None:
    @rule(*names)
    def reduce(w: Writer, x: Value, axes: Any = None, keep: bool = False, *_: Any) -> str:
        return _reduce(w, kind, x, None if isinstance(axes, torch.dtype) else axes, keep, w.result.dtype)


_reduction("ReduceSum", "sum.dim_IntList")
_reduction("ReduceMean", "mean", "mean.dim")
_reduction("ReduceProd", "prod", "prod.dim_int")
_reduction("ReduceMax", "amax", "max")
_reduction("ReduceMin", "amin", "min")


@rule("any", "any.dim", "any.dims")
def _any(w: Writer, x: Value, axes: Any = None, keep: bool = False) -> str:
    require(w.result.dtype == torch.bool and axes != [])
    return _reduce(w, "ReduceMax", x, axes, keep, torch.bool)


def _extreme(name: str) -> None:
    @rule(f"arg{name.lower()}")
    def position(w: Writer, x: Value, axis: int | None, keep: bool) -> str:
        operand = w.cast(x, torch.uint8 if x.dtype == torch.bool else x.dtype)
        if axis is None or x.rank == 0:
            return reshape(w, w.op(f"Arg{name}", w.op("Reshape", operand, [-1])))
        return w.op(f"Arg{name}", operand, axis=axis, keepdims=keep)

    @rule(f"{name.lower()}.dim")
    def value_and_position(w: Writer, x: Value, axis: int, keep: bool) -> list[str]:
        require(x.rank)
        return [_reduce(w, f"Reduce{name}", x, axis, keep, x.dtype), position(w, x, axis, keep)]


_extreme("Max")
_extreme("Min")


@rule("var_mean.correction")
def _moments(w: Writer, x: Value, axes: Any, correction: Any, keep: bool) -> list[str]:
    require(x.rank)
    dtype, reduced = _wide(x.dtype), _axes(x, axes)
    mean = w.op("ReduceMean", w.cast(x, dtype), reduced)
    squares = w.op("ReduceSumSquare", w.op("Sub", w.cast(x, dtype), mean), reduced, keepdims=keep)
    count = w.cast(math.prod(x.shape[axis] for axis in reduced), dtype)
    freedom = w.op("Relu", w.op("Sub", count, w.cast(1 if correction is None else correction, dtype)))
    return [w.op("Div", squares, freedom), reshape(w, mean)]


@rule("var.correction")
def _variance(w: Writer, *arguments: Any) -> Any:
    return _moments(w, *arguments)[0]


@rule("cumsum")
def _running_sum(w: Writer, x: Value, axis: int, _: Any) -> str:
    return w.op("CumSum", w.cast(x), w.cast(axis, torch.int64)) if x.rank else w.cast(x)


@rule("topk")
def _top(w: Writer, x: Value, count: Size, axis: int, largest: bool, _: bool) -> list[str]:
    require(x.rank and x.dtype != torch.bool)
    return w.ops("TopK", 2, x, [count], axis=axis, largest=largest)


@rule("sort")
def _sort(w: Writer, x: Value, axis: int, descending: bool) -> Any:
    require(x.rank)
    return _top(w, x, x.shape[axis], axis, descending, True)
