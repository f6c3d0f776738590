"""Rules for operators that make, view, gather and scatter tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from ingot.torch_backend._sizes import Size
from ingot.torch_backend._writer import Value, Writer, require, rule

_END = 2**63 - 1


def _transposed(w: Writer, x: Any, order: Sequence[int]) -> Any:
    return x if list(order) == sorted(order) else w.op("Transpose", x, perm=list(order))


def _inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _positions(w: Writer, count: Size) -> str:
    return w.op("Range", *(w.cast(each, torch.int64) for each in (0, count, 1)))


@rule("alias", "clone", "detach", "lift_fresh_copy", "_to_copy")
def _same(w: Writer, x: Value, *_: Any) -> Value:
    return x


@rule("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
def reshape(w: Writer, x: Any, *_: Any) -> str:
    return w.op("Reshape", x, w.result.shape, allowzero=1)


@rule("expand", "scalar_tensor")
def _expand(w: Writer, x: Any, *_: Any) -> str:
    return w.op("Expand", w.cast(x), w.result.shape)


@rule("copy", "full", "full_like", "fill.Scalar", "fill.Tensor")
def _fill(w: Writer, _: Any, source: Any, *__: Any) -> str:
    require(not isinstance(source, Value) or source.rank <= w.result.rank)
    return _expand(w, source)


@rule("arange.start_step")
def _arange(w: Writer, start: Any, end: Any, step: Any, *_: Any) -> str:
    are_whole = all(isinstance(each, int) or getattr(each, "is_integer", None) is True for each in (start, step))
    dtype = torch.int64 if are_whole else torch.float64
    steps = w.op("Mul", w.cast(_positions(w, w.result.shape[0]), dtype), w.cast(step, dtype))
    return w.op("Add", steps, w.cast(start, dtype))


@rule("permute")
def _permute(w: Writer, x: Value, axes: list[int]) -> Any:
    return _transposed(w, x, [axis % x.rank for axis in axes])


@rule("slice.Tensor")
def _slice(w: Writer, x: Any, axis: int, start: Size, end: Size, step: Size = 1) -> str:
    return w.op("Slice", x, [0 if start is None else start], [_END if end is None else end], [axis], [step])


@rule("select.int")
def _select(w: Writer, x: Value, axis: int, index: Size) -> str:
    return w.op("Gather", x, w.cast(index, torch.int64), axis=axis)


@rule("split_with_sizes")
def _split(w: Writer, x: Value, sizes: list[Size], axis: int) -> list[str]:
    return [_slice(w, x, axis, *ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


@rule("flip")
def _flip(w: Writer, x: Value, axes: list[int]) -> Any:
    count = len(axes)
    return w.op("Slice", x, [-1] * count, [-_END] * count, axes, [-1] * count) if count and x.rank else x


@rule("cat")
def _concatenate(w: Writer, parts: list[Value], axis: int) -> str:
    """PyTorch skips a part of shape [0], whatever the rank of the others."""
    return w.op("Concat", *[w.cast(each) for each in parts if each.rank == w.result.rank], axis=axis)


@rule("repeat")
def _repeat(w: Writer, x: Value, counts: list[Size]) -> Any:
    padded = [1] * (len(counts) - x.rank) + list(x.shape)
    return w.op("Tile", w.op("Reshape", x, padded, allowzero=1), counts) if counts else x


@rule("constant_pad_nd")
def _pad(w: Writer, x: Value, pads: list[Size], value: Any) -> str:
    full = [*pads, *[0] * (2 * x.rank - len(pads))]
    return w.op("Pad", x, full[-2::-2] + full[::-2], w.cast(value))


@rule("embedding")
def _embedding(w: Writer, table: Value, indices: Value, *_: Any) -> str:
    return w.op("Gather", table, indices)


@rule("index_select")
def _index_select(w: Writer, x: Value, axis: int, indices: Value) -> str:
    require(x.rank)
    return reshape(w, w.op("Gather", x, indices, axis=axis))


@rule("gather")
def _gather(w: Writer, x: Value, axis: int, indices: Value, _: bool) -> str:
    require(x.rank == indices.rank > 0)
    return w.op("GatherElements", x, indices, axis=axis)


@rule("scatter.src", "scatter.value")
def _scatter(w: Writer, x: Value, axis: int, indices: Value, source: Any, reduction: str = "none") -> str:
    require(x.rank == indices.rank > 0)
    if isinstance(source, Value):
        updates = w.op("Slice", source, [0] * x.rank, indices.shape)
    else:
        updates = w.op("Expand", w.cast(source), indices.shape)
    return w.op("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


@rule("scatter_add")
def _scatter_add(w: Writer, x: Value, axis: int, indices: Value, source: Value) -> str:
    require(x.dtype != torch.bool)
    return _scatter(w, x, axis, indices, source, "add")


class _Indexing:
    """x[indices], seen with the indexed axes first."""

    def __init__(self, w: Writer, x: Value, indices: list[Value | None]) -> None:
        given = {axis: each for axis, each in enumerate(indices) if each is not None}
        require(given and all(each.dtype in (torch.int32, torch.int64) for each in given.values()))
        axes, others = list(given), [axis for axis in range(x.rank) if axis not in given]
        columns = itertools.zip_longest(*(reversed(each.shape) for each in given.values()), fillvalue=1)
        common = [next((size for size in column if size != 1), 1) for column in columns][::-1]
        coordinates = [w.op("Expand", w.cast(each, torch.int64), common) for each in given.values()]
        self.coordinates = w.op("Concat", *[w.op("Unsqueeze", each, [-1]) for each in coordinates], axis=-1)
        self.order = axes + others
        # PyTorch leaves the indices' axes where the indexed ones were, if those are neighbours.
        before = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        shape = common + [x.shape[axis] for axis in others]
        self.result_order = list(range(len(shape)))
        self.result_order[: len(common) + before] = [*range(len(common), len(common) + before), *range(len(common))]
        self.result_shape = [shape[axis] for axis in self.result_order]


@rule("index.Tensor", "_unsafe_index.Tensor")
def _index(w: Writer, x: Value, indices: list[Value | None]) -> Any:
    plan = _Indexing(w, x, indices)
    return _transposed(w, w.op("GatherND", _transposed(w, x, plan.order), plan.coordinates), plan.result_order)


@rule("index_put", "_unsafe_index_put")
def _index_put(w: Writer, x: Value, indices: list[Value | None], source: Value, accumulate: bool) -> Any:
    *skipped, mask = indices
    if mask is not None and mask.dtype == torch.bool and not any(skipped):
        require(not accumulate and all(size == 1 for size in source.shape))
        aligned = w.op("Reshape", mask, [*mask.shape, *[1] * (x.rank - len(skipped) - mask.rank)], allowzero=1)
        return w.op("Where", aligned, w.op("Reshape", w.cast(source), []), x)
    plan = _Indexing(w, x, indices)
    require(source.rank <= len(plan.result_shape) and not (accumulate and x.dtype == torch.bool))
    updates = _transposed(w, w.op("Expand", w.cast(source), plan.result_shape), _inverse(plan.result_order))
    reduction = "add" if accumulate else "none"
    result = w.op("ScatterND", _transposed(w, x, plan.order), plan.coordinates, updates, reduction=reduction)
    return _transposed(w, result, _inverse(plan.order))


@rule("slice_scatter")
def _slice_scatter(w: Writer, x: Value, source: Value, axis: int, start: Size, end: Size, step: Size) -> Any:
    axis %= x.rank
    if step == 1 and source.shape == x.shape:
        return source
    if step == 1 and isinstance(start or 0, int) and isinstance(x.shape[axis], int):
        first = slice(start, None).indices(x.shape[axis])[0]
        parts = _slice(w, x, axis, 0, first), w.cast(source), _slice(w, x, axis, first + source.shape[axis], None)
        return w.op("Concat", *parts, axis=axis)
    positions = _slice(w, _positions(w, x.shape[axis]), 0, start, end, step)
    return _index_put(w, x, [*[None] * axis, Value(positions, torch.int64, (source.shape[axis],))], source, False)


@rule("select_scatter")
def _select_scatter(w: Writer, x: Value, source: Value, axis: int, index: Size) -> str:
    axis %= x.rank
    place = w.op("Mod", w.cast(index, torch.int64), w.cast(x.shape[axis], torch.int64))
    chosen = w.op("Reshape", w.op("Equal", _positions(w, x.shape[axis]), place), [-1] + [1] * (x.rank - axis - 1))
    return w.op("Where", chosen, w.op("Unsqueeze", w.cast(source), [axis]), x)
