// Slices and gathers, whose positions may lie outside their input.
#include <algorithm>
#include <numeric>

#include "build/writer.h"

namespace ingot::nv {
namespace {

/// The positions that a slice reads along an axis of `extent`, once its mode has moved them inside.
Name moved_inside(Writer& w, const Name& positions, const Name& extent) {
  const Name last = w.op("Sub", {extent, w.integer(1)});
  switch (static_cast<SampleMode>(w.s.operation)) {
    case SampleMode::kSTRICT_BOUNDS:  // A gather would count a negative one from the end, where it must fail.
      return w.op("Where", {w.op("Less", {positions, w.integer(0)}), extent, positions});
    case SampleMode::kWRAP:
      return w.op("Mod", {positions, extent});
    case SampleMode::kREFLECT: {
      const Name period = w.op("Max", {w.op("Add", {last, last}), w.integer(1)});
      const Name phase = w.op("Mod", {positions, period});
      return w.op("Min", {phase, w.op("Sub", {period, phase})});
    }
    default:
      return w.op("Clip", {positions, w.integer(0), last});
  }
}

// Any mode and any stride, one axis at a time.
Name gathered_slice(Writer& w, const Name& start, const Name& size, const Name& stride) {
  Name x = w.in(0);
  for (int axis = w.batch_axes; axis < w.rank(); ++axis) {
    const auto entry = [&](const Name& list) { return w.op("Gather", {list, w.integer(axis - w.batch_axes)}); };
    const Name steps = w.op("Range", {w.integer(0), entry(size), w.integer(1)});
    const Name wanted = w.op("Add", {w.op("Mul", {steps, entry(stride)}), entry(start)});
    const Name read = moved_inside(w, wanted, w.op("Gather", {w.op("Shape", {x}), w.integer(axis)}));
    x = w.op("Gather", {x, read}, {{"axis", axis}});
    if (w.s.operation != static_cast<int>(SampleMode::kFILL)) continue;
    Extents column(w.rank() - axis, 1);
    column[0] = -1;
    const Name inside = w.op("Reshape", {w.op("Equal", {wanted, read}), w.ints(column)});
    x = w.op("Where", {inside, x, w.has(4) ? w.in_like(4) : w.number(0)});
  }
  return x;
}

void check_bounds(const Writer& w) {
  for (int i = 0; i < w.s.size.nbDims; ++i) {
    const std::int64_t first = w.s.start.d[i], last = first + (w.s.size.d[i] - 1) * w.s.stride.d[i],
                       extent = w.shape()[w.axis(i)];
    if (w.s.size.d[i] < 0) fail("the size of axis {} is negative. Give a dynamic one with setInput", i);
    if (w.s.size.d[i] != 0 && (std::min(first, last) < 0 || (extent >= 0 && std::max(first, last) >= extent))) {
      fail("it reads positions {} to {} of axis {}, which has {}", first, last, i, extent);
    }
  }
}

// ONNX clamps a slice that is out of bounds, and counts a negative start from the end. Here either comes out too
// small, and then the reshape fails.
Name strict_slice(Writer& w, const Name& start, const Name& size, const Name& stride) {
  const Name end = w.op("Add", {start, w.op("Mul", {size, stride})});
  const Name checked_end = w.op("Where", {w.op("Less", {start, w.integer(0)}), w.integer(0), end});
  const Name axes = w.ints(w.axes((1U << (w.rank() - w.batch_axes)) - 1));
  const Name shape = w.op("Concat", {w.extents(w.in(0), 0, w.batch_axes), size}, {{"axis", 0}});
  return w.op("Reshape", {w.op("Slice", {w.in(0), start, checked_end, axes, stride}), shape}, {{"allowzero", 1}});
}

/// A list for every axis, from one for the layer's own. `others` has an entry for every axis too.
Name for_all_axes(Writer& w, const Name& list, const Name& others) {
  const int given = w.s.axisList.nbDims;
  Extents picks(w.rank() - w.batch_axes);
  std::iota(picks.begin(), picks.end(), given);
  for (int i = 0; i < given; ++i) {
    const std::int64_t axis = w.s.axisList.d[i] + (w.s.axisList.d[i] < 0 ? std::ssize(picks) : 0);
    if (axis < 0 || axis >= std::ssize(picks)) fail("the axis {} is out of range", w.s.axisList.d[i]);
    picks[axis] = i;
  }
  return w.op("Gather", {w.op("Concat", {list, others}, {{"axis", 0}}), w.ints(picks)});
}

/// Indices with 0 in place of those that are out of range, and which those were not.
struct SafeIndices {
  SafeIndices(Writer& w, const Name& given, const Name& extents)
      : inside(w.op("And",
                    {w.op("Less", {given, extents}), w.op("Less", {w.op("Sub", {w.integer(-1), extents}), given})})),
        indices(w.op("Where", {inside, given, w.integer(0)})) {}

  Name inside, indices;
};

/// Each flag stands for all of the last `slice_rank` axes.
Name zero_unless(Writer& w, const Name& inside, const Name& gathered, int slice_rank) {
  Extents axes;
  for (int axis = -slice_rank; axis < 0; ++axis) axes.push_back(axis);
  return w.op("Where", {axes.empty() ? inside : w.op("Unsqueeze", {inside, w.ints(axes)}), gathered, w.number(0)});
}

Name gather_nd(Writer& w, const Name& data, const Name& given, int shared) {
  if (w.rank(1) == 0 || w.shape(1).back() < 0) fail("the last dimension of its indices must be fixed");
  const int end = shared + static_cast<int>(w.shape(1).back());
  if (end > w.rank()) fail("its indices address more axes than the data has");
  const SafeIndices safe(w, given, w.extents(data, shared, end));
  const Name all = w.op("ReduceMin", {w.cast(safe.inside, DType::i32), w.ints({-1})}, {{"keepdims", 0}});
  const Name gathered = w.op("GatherND", {data, safe.indices}, {{"batch_dims", shared}});
  return zero_unless(w, w.cast(all, DType::boolean), gathered, w.rank() - end);
}

}  // namespace

Name write_slice(Writer& w) {
  const auto mode = static_cast<SampleMode>(w.s.operation);
  if (w.has(5)) fail("a slice's axes cannot be an input. Call setAxes");
  if (w.has(4) && mode != SampleMode::kFILL) fail("only SampleMode::kFILL takes a fill value");
  const bool has_axes = w.s.axisList.nbDims >= 0;
  const int rank = w.rank() - w.batch_axes, length = has_axes ? w.s.axisList.nbDims : rank;
  const auto list = [&](int input, const Dims& dims, const Name& others) {
    if (w.has(input) ? w.shape(input) != Extents{length} : dims.nbDims != length)
      fail("its start, size and stride must each have an entry for every dimension that it slices");
    const Name given = w.has(input) ? w.cast(w.in(input), DType::i64) : w.ints(extents_of(dims));
    return has_axes ? for_all_axes(w, given, others) : given;
  };
  const Name start = list(1, w.s.start, w.ints(Extents(rank, 0))),
             stride = list(3, w.s.stride, w.ints(Extents(rank, 1)));
  const Name size = list(2, w.s.size, w.extents(w.in(0), w.batch_axes, w.rank()));
  const bool goes_forward =
      !w.has(3) && std::ranges::all_of(extents_of(w.s.stride), [](auto step) { return step > 0; });
  const bool is_strict = mode == SampleMode::kSTRICT_BOUNDS;
  if (is_strict && !has_axes && !w.has(1) && !w.has(2) && !w.has(3)) check_bounds(w);
  return (is_strict && goes_forward ? strict_slice : gathered_slice)(w, start, size, stride);
}

// Unlike ONNX's gathers, this layer gives 0 for an index that is out of range.
Name write_gather(Writer& w) {
  const auto mode = static_cast<GatherMode>(w.s.operation);
  const int shared = w.s.batchAxes + w.batch_axes, axis = w.s.axis < 0 ? w.s.axis + w.rank() : w.axis(w.s.axis);
  const Name data = w.batched(0, w.in(0));
  Name given = w.cast(w.in(1), DType::i64);
  if (mode == GatherMode::kND) return gather_nd(w, data, w.batched(1, given), shared);
  if (axis < 0 || axis >= w.rank()) fail("the axis {} is out of range", w.s.axis);
  const Name extent = w.op("Gather", {w.op("Shape", {data}), w.integer(axis)});
  if (mode == GatherMode::kELEMENT) {
    const SafeIndices safe(w, w.batched(1, given), extent);
    return zero_unless(w, safe.inside, w.op("GatherElements", {data, safe.indices}, {{"axis", axis}}), 0);
  }
  const bool is_broadcast = shared == 1 && w.shape(1).at(0) == 1;
  if (is_broadcast) given = w.op("Squeeze", {given, w.ints({0})});
  const bool is_plain = shared == 0 || is_broadcast;
  if (!is_plain && axis != shared)
    fail("with indices for each item of the batch, it can gather only along the next axis");
  const SafeIndices safe(w, given, extent);
  const Name gathered =
      is_plain ? w.op("Gather", {data, safe.indices}, {{"axis", axis}})
               : w.op("GatherND", {data, w.op("Unsqueeze", {safe.indices, w.ints({-1})})}, {{"batch_dims", shared}});
  return zero_unless(w, safe.inside, gathered, w.rank() - axis - 1);
}

}  // namespace ingot::nv
