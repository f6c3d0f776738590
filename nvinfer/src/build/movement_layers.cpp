// Layers that make, rearrange or select elements.
#include <algorithm>
#include <numeric>

#include "build/writer.h"

namespace ingot::nv {
namespace {

constexpr DType kShapeType = NV_TENSORRT_MAJOR < 10 ? DType::i32 : DType::i64;

Name transposed(Writer& w, const Name& x, const Permutation& permutation, int rank) {
  Extents order(w.batch_axes, 0);
  for (int i = 0; i < std::min<int>(rank - w.batch_axes, Dims::MAX_DIMS); ++i)
    order.push_back(w.axis(permutation.order[i]));
  return std::ranges::is_sorted(order) ? x : w.op("Transpose", {x}, {{"perm", order}});
}

Name shuffle(Writer& w) {
  Name x = transposed(w, w.in(0), w.s.firstTranspose, w.rank());
  int rank = w.rank();
  if (w.has(1) || w.s.size.nbDims >= 0) {
    x = w.op("Reshape", {x, w.has(1) ? w.cast(w.in(1), DType::i64) : w.ints(w.with_batch(w.s.size, 0))},
             {{"allowzero", !w.s.flag && w.batch_axes == 0}});
    rank = static_cast<int>(w.has(1) ? w.shape(1).at(0) : w.s.size.nbDims + w.batch_axes);
  }
  return transposed(w, x, w.s.secondTranspose, rank);
}

/// The positions that a slice reads along an axis of `extent`, once its mode has moved them inside.
Name moved_inside(Writer& w, const Name& positions, const Name& extent) {
  const Name last = w.op("Sub", {extent, w.integer(1)});
  switch (static_cast<SampleMode>(w.s.operation)) {
    case SampleMode::kSTRICT_BOUNDS:
      return positions;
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

// ONNX would clamp such a slice without a word.
void check_bounds(const Writer& w) {
  for (int i = 0; i < w.s.size.nbDims && w.axis(i) < w.rank(); ++i) {
    const std::int64_t first = w.s.start.d[i], last = first + (w.s.size.d[i] - 1) * w.s.stride.d[i],
                       extent = w.shape()[w.axis(i)];
    if (w.s.size.d[i] != 0 && (std::min(first, last) < 0 || (extent >= 0 && std::max(first, last) >= extent))) {
      fail("it reads positions {} to {} of axis {}, which has {}", first, last, i, extent);
    }
  }
}

Name slice(Writer& w) {
  if (w.has(5)) fail("a slice must give all its axes");
  const auto list = [&](int input, const Dims& dims) {
    return w.has(input) ? w.cast(w.in(input), DType::i64) : w.ints(extents_of(dims));
  };
  const Name start = list(1, w.s.start), size = list(2, w.s.size), stride = list(3, w.s.stride);
  const bool goes_forward =
      !w.has(3) && std::ranges::all_of(extents_of(w.s.stride), [](auto step) { return step > 0; });
  const bool is_strict = w.s.operation == static_cast<int>(SampleMode::kSTRICT_BOUNDS);
  if (is_strict && !w.has(1) && !w.has(2) && !w.has(3)) check_bounds(w);
  if (!is_strict || !goes_forward) return gathered_slice(w, start, size, stride);
  const Name end = w.op("Add", {start, w.op("Mul", {size, stride})});
  return w.op("Slice", {w.in(0), start, end, w.ints(w.axes((1U << (w.rank() - w.batch_axes)) - 1)), stride});
}

Name padding(Writer& w) {
  Extents pads;
  for (const Dims& side : {w.s.prePadding, w.s.postPadding}) {
    pads.insert(pads.end(), std::max(w.rank() - side.nbDims, 0), 0);
    std::ranges::copy(extents_of(side), std::back_inserter(pads));
  }
  return w.op("Pad", {w.in(0), w.ints(pads)});
}

Name concatenation(Writer& w) {
  Names inputs;
  for (int i = 0; i < std::ssize(w.layer.inputs); ++i) inputs.push_back(w.batched(i, w.in_like(i)));
  return w.op("Concat", inputs, {{"axis", w.axis(w.s.axis)}});
}

Name gather(Writer& w) {
  const auto mode = static_cast<GatherMode>(w.s.operation);
  const int shared = w.s.batchAxes + w.batch_axes, axis = w.axis(w.s.axis);
  const Name data = w.batched(0, w.in(0)), indices = w.cast(w.in(1), DType::i64);
  if (mode == GatherMode::kELEMENT) return w.op("GatherElements", {data, w.batched(1, indices)}, {{"axis", axis}});
  if (mode == GatherMode::kND) return w.op("GatherND", {data, w.batched(1, indices)}, {{"batch_dims", shared}});
  if (shared == 0) return w.op("Gather", {data, indices}, {{"axis", axis}});
  if (shared == 1 && w.shape(1).at(0) == 1)
    return w.op("Gather", {data, w.op("Squeeze", {indices, w.ints({0})})}, {{"axis", axis}});
  if (axis != shared) fail("with indices for each item of the batch, it can gather only along the next axis");
  return w.op("GatherND", {data, w.op("Unsqueeze", {indices, w.ints({-1})})}, {{"batch_dims", shared}});
}

Name scatter(Writer& w) {
  const Names inputs{w.in(0), w.cast(w.in(1), DType::i64), w.in_like(2)};
  if (w.s.operation == static_cast<int>(ScatterMode::kND)) return w.op("ScatterND", inputs);
  return w.op("ScatterElements", inputs, {{"axis", w.s.axis}});
}

Names top_k(Writer& w) {
  const Name k = w.has(1) ? w.op("Reshape", {w.cast(w.in(1), DType::i64), w.ints({1})}) : w.ints({w.s.count});
  const Names found =
      w.ops("TopK", {w.in(0), k},
            {{"axis", w.axes(w.s.axes)[0]}, {"largest", w.s.operation == static_cast<int>(TopKOperation::kMAX)}}, 2);
  return {found[0], w.cast(found[1], dtype_of(w.s.type))};
}

Name identity(Writer& w) {
  const bool converts = w.layer.output_type && w.layer.output_type != DataType::kINT8;
  return converts ? w.cast(w.in(0), dtype_of(*w.layer.output_type)) : w.op("Identity", {w.in(0)});
}

}  // namespace

Names write_movement(Writer& w) {
  using enum LayerType;
  // clang-format off
  switch (w.layer.type) {
    case kCONSTANT: return {w.weights(w.s.kernel, w.with_batch(w.s.size, 1), WeightsRole::kCONSTANT)};
    case kCAST: return {w.cast(w.in(0), dtype_of(w.s.type))};
    case kSHAPE: return {w.cast(w.op("Shape", {w.in(0)}), kShapeType)};
    case kSHUFFLE: return {shuffle(w)};
    case kSQUEEZE: return {w.op("Squeeze", {w.in(0), w.cast(w.in(1), DType::i64)})};
    case kUNSQUEEZE: return {w.op("Unsqueeze", {w.in(0), w.cast(w.in(1), DType::i64)})};
    case kSLICE: return {slice(w)};
    case kPADDING: return {padding(w)};
    case kCONCATENATION: return {concatenation(w)};
    case kGATHER: return {gather(w)};
    case kSCATTER: return {scatter(w)};
    case kONE_HOT: return {w.op("OneHot", {w.in(0), w.in(2), w.in(1)}, {{"axis", w.s.axis}})};
    case kNON_ZERO: return {w.cast(w.op("NonZero", {w.in(0)}), DType::i32)};
    case kTOPK: return top_k(w);
    default: return {identity(w)};
  }
  // clang-format on
}

}  // namespace ingot::nv
