// Sequences and optionals, which import resolves into plain tensors.
#include "onnx/ops/sequences.h"

#include "onnx/ops/common.h"

namespace ingot::importer {

Value stacked(const Sequence& sequence) {
  if (sequence.stack) return *sequence.stack;
  if (sequence.ragged) unsupported("the sequence's items differ in size, and their number is not fixed");
  if (sequence.items.empty()) unsupported("the shape of an empty sequence's items is not known");
  return stack(sequence.items, 0);
}

namespace {

Sequence sequence_input(NodeContext& n) {
  const auto* sequence = std::get_if<Sequence>(&n.item(0));
  if (!sequence) invalid("input 0 must be a sequence");
  return *sequence;
}

Expr length_of(const Sequence& sequence) {
  if (sequence.ragged) return sequence.ragged->bounds.dim(0) - 1;
  return sequence.stack ? sequence.stack->dim(0) : std::ssize(sequence.items);
}

/// Counted from the front. `slack` is 1 where the place after the last item is allowed.
Expr position(NodeContext& n, int input, const Sequence& sequence, int slack) {
  const Expr length = length_of(sequence), given = n.has(input) ? n.expr(input) : length - 1 + slack;
  const Expr place = n.has(input) ? given + less(given, 0) * length : given;
  const Expr valid = within(place, length + slack);
  if (valid == 0) invalid("position {} is outside a sequence of {}", given, length);
  n.b.require(valid, "a position is outside its sequence");
  return place;
}

/// Replaces `removed` items, which is 0 or 1, at a place that is known only when the model runs.
Sequence splice(Value items, const Expr& place, int removed, std::optional<Value> added) {
  Builder& b = *items.builder;
  std::vector<Value> pieces{b.slice(items, 0, 0, max(place, 0))};
  if (added) pieces.push_back(stack({*added}, 0));
  const Expr rest = max(items.dim(0) - place - removed, 0);
  if (rest != 0) pieces.push_back(b.slice(items, 0, place + removed, rest));
  return {{}, b.concat(pieces, 0)};
}

Sequence append(const Ragged& ragged, Value item) {
  Builder& b = *item.builder;
  const Value joined = b.concat({ragged.joined, item}, ragged.axis);
  return {.ragged = Ragged{joined, b.concat({ragged.bounds, b.dims({joined.dim(ragged.axis)}, {1})}, 0), ragged.axis}};
}

Items insert(NodeContext& n) {
  Sequence sequence = sequence_input(n);
  if (sequence.ragged && !n.has(2)) return {append(*sequence.ragged, n.input(1))};
  const Expr place = position(n, 2, sequence, 1);
  if (!sequence.is_list() || !place.constant()) return {splice(stacked(sequence), place, 0, n.input(1))};
  if (std::ssize(sequence.items) == kMaxListLength) unsupported("a sequence is over the limit of {}", kMaxListLength);
  sequence.items.insert(sequence.items.begin() + *place.constant(), n.input(1));
  return {sequence};
}

Items erase(NodeContext& n) {
  Sequence sequence = sequence_input(n);
  const Expr place = position(n, 1, sequence, 0);
  if (!sequence.is_list() || !place.constant()) return {splice(stacked(sequence), place, 1, std::nullopt)};
  sequence.items.erase(sequence.items.begin() + *place.constant());
  return {sequence};
}

Items at(NodeContext& n) {
  const Sequence sequence = sequence_input(n);
  if (const auto& ragged = sequence.ragged) {
    const Shape ends = n.region.integers(n.b.slice(ragged->bounds, 0, position(n, 1, sequence, 0), 2));
    n.b.require(both(less_equal(0, ends[0]), less_equal(ends[1], ragged->joined.dim(ragged->axis))),
                "the sizes must add up to the dimension that is split");
    return {n.b.slice(ragged->joined, ragged->axis, ends[0], max(ends[1] - ends[0], 0))};
  }
  if (sequence.stack || !n.constant_ints(1)) return {n.b.gather(stacked(sequence), n.scalar(1), 0)};
  return {sequence.items[position(n, 1, sequence, 0).evaluate({})]};
}

Items concat_sequence(NodeContext& n) {
  const Sequence sequence = sequence_input(n);
  const bool new_axis = n.flag("new_axis");
  const auto given = n.get<std::int64_t>("axis");
  if (!sequence.items.empty()) {
    const int axis = checked_axis(given, sequence.items[0].rank() + (new_axis ? 1 : 0));
    return {new_axis ? stack(sequence.items, axis) : n.b.concat(sequence.items, axis)};
  }
  if (const auto& ragged = sequence.ragged;
      ragged && !new_axis && checked_axis(given, ragged->joined.rank()) == ragged->axis) {
    return {ragged->joined};
  }
  const Value items = stacked(sequence);
  const int axis = checked_axis(given, items.rank() - (new_axis ? 0 : 1));
  const Value y = move_axis(items, 0, axis);
  return {new_axis ? y : n.b.reshape(y, with(without(y.shape(), axis), axis, y.dim(axis) * y.dim(axis + 1)))};
}

Items split_to_sequence(NodeContext& n) {
  const Value x = n.input(0);
  const int axis = n.axis(0, x.rank());
  const bool keep = n.flag("keepdims", true) || n.has(1);
  Value given = n.has(1) ? n.input(1, 0, 1) : to_value(n.b, 1);
  if (!product(given.shape()).constant()) {
    if (!given.as<op::Broadcast>() || given.input(0).rank() > 0) {
      const Value bounds = n.b.concat({n.b.dims({0}, {1}), cumulative(cast(given, DType::i64), 0, Reduction::sum)}, 0);
      return {Sequence{.ragged = Ragged{x, bounds, axis}}};
    }
    given = given.input(0);  // One size, repeated.
  }
  Shape sizes = n.region.integers(given);
  if (given.rank() == 0) {
    const Expr chunk = sizes[0], count = ceil_div(x.dim(axis), chunk);
    n.b.require(less(0, chunk), "the size of the pieces must be positive");
    if (!count.constant() || *count.constant() > kMaxListLength) {
      n.b.require(equal(count * chunk, x.dim(axis)), "a dynamic number of pieces must all have one size");
      const Value pieces = keep ? n.b.reshape(x, inserted(with(x.shape(), axis, chunk), axis, count)) : x;
      return {Sequence{{}, move_axis(pieces, axis, 0)}};
    }
    sizes.clear();
    for (std::int64_t i = 0; i < *count.constant(); ++i) sizes.push_back(min(chunk, x.dim(axis) - i * chunk));
  }
  Sequence pieces;
  Expr start = 0;
  for (const Expr& size : sizes) {
    n.b.require(less_equal(0, size), "a size must not be negative");
    pieces.items.push_back(keep ? n.b.slice(x, axis, start, max(size, 0)) : pick(x, axis, start));
    start = start + size;
  }
  n.b.require(equal(start, x.dim(axis)), "the sizes must add up to the dimension that is split");
  return {pieces};
}

Items empty(NodeContext& n) {
  n.ignore({"dtype"});
  return {Sequence{}};
}

Items optional(NodeContext& n) {
  n.ignore({"type"});
  return {n.has(0) ? n.item(0) : Item{}};
}

Items optional_element(NodeContext& n) {
  if (!n.has(0)) invalid("the optional is empty");
  return {n.item(0)};
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", concat_sequence},
      {"Optional", optional},
      {"OptionalGetElement", optional_element},
      {"OptionalHasElement", [](NodeContext& n) -> Items { return {n.b.scalar(DType::boolean, n.has(0) ? 1 : 0)}; }},
      {"SequenceAt", at},
      {"SequenceConstruct", [](NodeContext& n) -> Items { return {Sequence{n.inputs()}}; }},
      {"SequenceEmpty", empty},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", [](NodeContext& n) -> Items { return {to_value(n.b, length_of(sequence_input(n)))}; }},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace ingot::importer
