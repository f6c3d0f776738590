// Sequences and optionals, which import resolves into plain tensors.
#include "onnx/flow/forms.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

const Sequence& sequence_input(NodeContext& n) {
  const auto* sequence = std::get_if<Sequence>(&n.item(0));
  if (!sequence) invalid("input 0 must be a sequence");
  return *sequence;
}

Expr length_of(const Sequence& sequence) {
  if (sequence.ragged) return sequence.ragged->shapes.dim(0);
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

/// As a stack or ragged, in a form that also suits `other`.
Sequence as_dynamic(NodeContext& n, const Sequence& sequence, const Sequence& other = {}) {
  const MaybeForm form = common_form(form_of(sequence), form_of(other));
  if (!form) invalid("the sequence is empty");
  return in_form(n.region, sequence, *form);
}

/// Replaces the rows from `begin` up to `end`.
Value replace_rows(Value rows, const Expr& begin, const Expr& end, Value added) {
  Builder& b = *rows.builder;
  if (begin == rows.dim(0)) return b.concat({rows, added}, 0);
  return b.concat({b.slice(rows, 0, 0, max(begin, 0)), added, b.slice(rows, 0, end, max(rows.dim(0) - end, 0))}, 0);
}

/// Replaces `removed` items, which is 0 or 1, where the place or the length is known only when the model runs.
Sequence splice(NodeContext& n, const Sequence& given, const Expr& place, int removed, const Sequence& added) {
  const Sequence sequence = as_dynamic(n, given, added);
  const std::vector<Value> fresh = pack(n.region, added, form_of(sequence));
  if (sequence.stack) return {.stack = replace_rows(*sequence.stack, place, place + removed, fresh[0])};
  const Ragged& ragged = *sequence.ragged;
  const auto start = [&](const Expr& item) {
    if (item == length_of(sequence)) return ragged.elements.dim(0);
    return min(n.region.bind(n.b.gather(starts_of(ragged), to_value(n.b, item), 0), {}), ragged.elements.dim(0));
  };
  return {.ragged = Ragged{ragged.form, replace_rows(ragged.elements, start(place), start(place + removed), fresh[0]),
                           replace_rows(ragged.shapes, place, place + removed, fresh[1])}};
}

Items insert(NodeContext& n) {
  Sequence sequence = sequence_input(n);
  const Expr place = position(n, 2, sequence, 1);
  if (!sequence.is_list() || !place.constant()) return {splice(n, sequence, place, 0, {{n.input(1)}})};
  if (std::ssize(sequence.items) == kMaxListLength) unsupported("a sequence is over the limit of {}", kMaxListLength);
  sequence.items.insert(sequence.items.begin() + *place.constant(), n.input(1));
  return {std::move(sequence)};
}

Items erase(NodeContext& n) {
  Sequence sequence = sequence_input(n);
  const Expr place = position(n, 1, sequence, 0);
  if (!sequence.is_list() || !place.constant()) return {splice(n, sequence, place, 1, {})};
  sequence.items.erase(sequence.items.begin() + *place.constant());
  return {std::move(sequence)};
}

Items at(NodeContext& n) {
  const Sequence& given = sequence_input(n);
  if (given.is_list() && n.constant_ints(1)) return {given.items[position(n, 1, given, 0).evaluate({})]};
  const Sequence sequence = as_dynamic(n, given);
  return {sequence.stack ? n.b.gather(*sequence.stack, n.scalar(1), 0)
                         : item_at(n.region, *sequence.ragged, n.scalar(1))};
}

Items concat_sequence(NodeContext& n) {
  const Sequence& sequence = sequence_input(n);
  const bool new_axis = n.flag("new_axis");
  const MaybeForm form = form_of(sequence);
  if (!form) invalid("the sequence is empty");
  const int axis = checked_axis(n.get<std::int64_t>("axis"), static_cast<int>(form->item.size()) + (new_axis ? 1 : 0));
  if (sequence.is_list()) return {new_axis ? stack(sequence.items, axis) : n.b.concat(sequence.items, axis)};
  if (sequence.ragged && !new_axis) return {joined_items(n.region, *sequence.ragged, axis)};
  const Value y =
      move_axis(sequence.stack ? *sequence.stack : joined_items(n.region, *sequence.ragged, std::nullopt), 0, axis);
  return {new_axis ? y : n.b.reshape(y, with(without(y.shape(), axis), axis, y.dim(axis) * y.dim(axis + 1)))};
}

Sequence split_unevenly(Value x, int axis, Value sizes) {
  Builder& b = *x.builder;
  const Value is_split = call(Fn::equal, iota(b, x.rank()), to_value(b, axis));
  const Value shapes = where(is_split, along(cast(sizes, DType::i64), 0, 2), b.dims(x.shape(), {x.rank()}));
  Ragged ragged{{x.dtype(), with(x.shape(), axis, Form::kVaries), axis}, flatten(move_axis(x, axis, 0)), shapes};
  ragged.starts = starts_of(ragged);
  return {.ragged = ragged};
}

Items split_to_sequence(NodeContext& n) {
  const Value x = n.input(0);
  const int axis = n.axis(0, x.rank());
  const bool keep = n.flag("keepdims", true) || n.has(1);
  const Value given = n.has(1) ? n.input(1, 0, 1) : to_value(n.b, 1);
  const auto evenly = [&](const Expr& count, const Expr& chunk) {
    const Value pieces = keep ? n.b.reshape(x, inserted(with(x.shape(), axis, chunk), axis, count)) : x;
    return Sequence{.stack = move_axis(pieces, axis, 0)};
  };
  if (!product(given.shape()).constant()) {
    const bool is_one_size = given.as<op::Broadcast>() && given.input(0).rank() == 0;
    return {is_one_size ? evenly(given.dim(0), max(n.region.integers(given.input(0))[0], 0))
                        : split_unevenly(x, axis, given)};
  }
  Shape sizes = n.region.integers(given);
  if (given.rank() == 0) {
    n.b.require(less(0, sizes[0]), "the size of the pieces must be positive");
    const Expr chunk = max(sizes[0], 1), count = ceil_div(x.dim(axis), chunk);
    if (!count.constant() || *count.constant() > kMaxListLength) {
      if (count * chunk == x.dim(axis)) return {evenly(count, chunk)};
      return {split_unevenly(x, axis, n.b.generate({count}, [&](CustomBuilder& nest, const Coords& at) {
        return nest.index(min(chunk, x.dim(axis) - at[0] * chunk));
      }))};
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
