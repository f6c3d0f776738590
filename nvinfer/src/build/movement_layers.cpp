// Layers that make, rearrange or select elements.
#include <algorithm>
#include <ranges>

#include "build/writer.h"

namespace ingot::nv {
namespace {

constexpr DType kShapeType = NV_TENSORRT_MAJOR < 10 ? DType::i32 : DType::i64;

Name transposed(Writer& w, const Name& x, const Permutation& permutation, int rank) {
  Extents order(w.batch_axes, 0);
  for (int i = 0; i < std::min<int>(rank - w.batch_axes, Dims::MAX_DIMS); ++i)
    order.push_back(w.axis(permutation.order[i]));
  return std::ranges::equal(order, std::views::iota(0, rank)) ? x : w.op("Transpose", {x}, {{"perm", order}});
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

Name scatter(Writer& w) {
  const bool is_nd = w.s.operation == static_cast<int>(ScatterMode::kND);
  if (is_nd && w.batch_axes > 0) fail("ScatterMode::kND needs a network with kEXPLICIT_BATCH");
  const Names inputs{w.batched(0, w.in(0)), w.batched(1, w.cast(w.in(1), DType::i64)), w.batched(2, w.in_like(2))};
  return is_nd ? w.op("ScatterND", inputs) : w.op("ScatterElements", inputs, {{"axis", w.axis(w.s.axis)}});
}

Names top_k(Writer& w) {
  const Name k = w.has(1) ? w.op("Reshape", {w.cast(w.in(1), DType::i64), w.ints({1})}) : w.ints({w.s.count});
  const Names found =
      w.ops("TopK", {w.in(0), k},
            {{"axis", w.only_axis()}, {"largest", w.s.operation == static_cast<int>(TopKOperation::kMAX)}}, 2);
  return {found[0], w.cast(found[1], dtype_of(w.s.type))};
}

Name identity(Writer& w) {
  const std::optional<DataType> type = w.layer.output_type();
  return type && type != DataType::kINT8 ? w.cast(w.in(0), dtype_of(*type)) : w.op("Identity", {w.in(0)});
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
    case kSLICE: return {write_slice(w)};
    case kPADDING: return {padding(w)};
    case kCONCATENATION: return {concatenation(w)};
    case kGATHER: return {write_gather(w)};
    case kSCATTER: return {scatter(w)};
    case kONE_HOT: return {w.op("OneHot", {w.in(0), w.in(2), w.in(1)}, {{"axis", w.axis(w.s.axis)}})};
    case kNON_ZERO: return {w.cast(w.op("NonZero", {w.in(0)}), dtype_of(w.s.type))};
    case kTOPK: return top_k(w);
    default: return {identity(w)};
  }
  // clang-format on
}

}  // namespace ingot::nv
