// Layers that work along one axis: a loop's iterators and outputs, ragged rows, and running sums.
#include "build/writer.h"

namespace ingot::nv {
namespace {

Name extent_of(Writer& w, const Name& x, int axis) { return w.op("Gather", {w.op("Shape", {x}), w.integer(axis)}); }

Name iterator(Writer& w) {
  Name position = w.layer.scope->trip();
  w.function.add_input(position);
  if (w.s.flag) position = w.op("Sub", {w.op("Sub", {extent_of(w, w.in(0), w.s.axis), w.integer(1)}), position});
  return w.op("Gather", {w.in(0), position}, {{"axis", w.s.axis}});
}

// The assembler gives it the loop's result in place of input 0: a stack, unless it is a last value.
Name loop_output(Writer& w) {
  const auto kind = static_cast<LoopOutput>(w.s.operation);
  Name x = w.in(0);
  if (kind == LoopOutput::kLAST_VALUE) return w.op("Identity", {x});
  const Name first_axis = w.ints({0});
  if (kind == LoopOutput::kREVERSE) x = w.op("Slice", {x, w.ints({-1}), w.ints({INT64_MIN}), first_axis, w.ints({-1})});
  if (w.has(1)) {
    const Name length = w.op("Reshape", {w.cast(w.in(1), DType::i64), w.ints({1})});
    const Name pads = w.op("Concat", {w.ints({0}), w.op("Sub", {length, w.extents(x, 0, 1)})}, {{"axis", 0}});
    x = w.op("Pad", {x, pads, "", first_axis});
  }
  return w.moved(x, w.rank() + 1, 0, w.s.axis);
}

Name ragged_softmax(Writer& w) {
  const Name positions = w.op("Range", {w.integer(0), extent_of(w, w.in(0), -1), w.integer(1)});
  const Name counts = w.op("Less", {positions, w.cast(w.in(1), DType::i64)});
  const Name masked = w.op("Where", {counts, w.in(0), w.number(-std::numeric_limits<float>::infinity())});
  return w.op("Where", {counts, w.op("Softmax", {masked}, {{"axis", -1}}), w.number(0)});
}

Name reverse_sequence(Writer& w) {
  const int batch = w.s.batchAxes, sequence = w.s.axis + (w.s.axis < batch ? 1 : 0);  // Once the batch is first.
  if (batch == w.s.axis) fail("its batch and sequence axes must differ");
  const Name ordered = w.moved(w.moved(w.in(0), w.rank(), batch, 0), w.rank(), sequence, 1);
  const Name reversed =
      w.op("ReverseSequence", {ordered, w.cast(w.in(1), DType::i64)}, {{"batch_axis", 0}, {"time_axis", 1}});
  return w.moved(w.moved(reversed, w.rank(), 1, sequence), w.rank(), 0, batch);
}

}  // namespace

Names write_sequence(Writer& w) {
  using enum LayerType;
  // clang-format off
  switch (w.layer.type) {
    case kITERATOR: return {iterator(w)};
    case kLOOP_OUTPUT: return {loop_output(w)};
    case kRAGGED_SOFTMAX: return {ragged_softmax(w)};
    case kREVERSE_SEQUENCE: return {reverse_sequence(w)};
    default: return {w.op("CumSum", {w.in(0), w.in(1)}, {{"exclusive", w.s.flag}, {"reverse", w.s.secondFlag}})};
  }
  // clang-format on
}

}  // namespace ingot::nv
