#include "onnx/flow/forms.h"

#include <utility>
#include "onnx/flow/loop.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

int rank_of(const Form& form) { return static_cast<int>(form.item.size()); }

Shape as_stored(const Shape& item, int axis) { return inserted(without(item, axis), 0, item[axis]); }

/// Joins what `change` makes of each item, starting from `none`.
Value join_each(Region& region, Ragged ragged, Value none, int axis, const std::function<Value(Value)>& change) {
  ragged.starts = starts_of(ragged);
  const auto append = [&](Region& body, Value number, const std::vector<Value>& so_far) {
    const Ragged inner = *std::get<Sequence>(adopt(body, Sequence{.ragged = ragged})).ragged;
    return Trip{{body.builder().concat({so_far[0], change(item_at(body, inner, number))}, axis)}};
  };
  return build_loop(region, ragged.shapes.dim(0), {none}, append)[0];
}

/// One extent of the items, combined over all of them and read when the model runs.
Expr over_items(Region& region, const Ragged& ragged, int axis, Reduction reduction) {
  Builder& b = region.builder();
  return max(region.integers(b.reduce(b.slice(ragged.shapes, 1, axis, 1), {reduction, {0}}))[0], 0);
}

std::vector<Value> pack_ragged(Region& region, const Sequence& sequence, const Form& form) {
  Builder& b = region.builder();
  const auto flat = [&](Value item) { return flatten(move_axis(item, form.axis, 0)); };
  const Value none = filled(b, {0}, form.dtype, 0);
  if (const auto& ragged = sequence.ragged) {
    return {ragged->form.axis == form.axis ? ragged->elements : join_each(region, *ragged, none, 0, flat),
            ragged->shapes};
  }
  if (const auto& items = sequence.stack) {
    const Value shape = b.dims(part(items->shape(), 1), {rank_of(form)});
    return {flatten(move_axis(*items, form.axis + 1, 1)), b.broadcast(shape, {items->dim(0), rank_of(form)})};
  }
  if (sequence.items.empty()) return {none, filled(b, {0, rank_of(form)}, DType::i64, 0)};
  std::vector<Value> elements, shapes;
  for (const Value item : sequence.items) {
    elements.push_back(flat(item));
    shapes.push_back(b.dims(item.shape(), {1, rank_of(form)}));
  }
  return {b.concat(elements, 0), b.concat(shapes, 0)};
}

}  // namespace

MaybeForm form_of(const Sequence& sequence, const Region* inner) {
  MaybeForm form;
  if (sequence.ragged) form = sequence.ragged->form;
  if (sequence.stack) form = {sequence.stack->dtype(), part(sequence.stack->shape(), 1)};
  for (const Value item : sequence.items) form = common_form(form, Form{item.dtype(), item.shape()});
  if (!form || inner == nullptr) return form;
  Form outside{form->dtype, form->item};
  for (int axis = rank_of(outside) - 1; axis >= 0; --axis) {
    if (!inner->is_local(outside.item[axis])) continue;
    outside.item[axis] = Form::kVaries;
    outside.axis = axis;
  }
  return common_form(form, outside);
}

MaybeForm common_form(const MaybeForm& a, const MaybeForm& b) {
  if (!a || !b) return a ? a : b;
  if (a->dtype != b->dtype) invalid("a sequence holds both {} and {}", name_of(a->dtype), name_of(b->dtype));
  if (rank_of(*a) != rank_of(*b)) unsupported("the items of a sequence of dynamic length must have one rank");
  Form form = a->is_ragged() ? *a : *b;
  for (int axis = 0; axis < rank_of(form); ++axis) {
    if (a->item[axis] == b->item[axis]) continue;
    if (!form.is_ragged()) form.axis = axis;
    form.item[axis] = Form::kVaries;
  }
  return form;
}

std::vector<Value> pack(Region& region, const Sequence& sequence, const MaybeForm& form) {
  if (!form) return {};
  if (form->is_ragged()) return pack_ragged(region, sequence, *form);
  if (sequence.stack) return {*sequence.stack};
  if (sequence.items.empty()) return {filled(region.builder(), inserted(form->item, 0, 0), form->dtype, 0)};
  return {stack(sequence.items, 0)};
}

Sequence unpack(std::span<const Value>& values, const MaybeForm& form) {
  if (!form) return {};
  const std::span<const Value> own = std::exchange(values, values.subspan(form->is_ragged() ? 2 : 1));
  return form->is_ragged() ? Sequence{.ragged = Ragged{*form, own[0], own[1]}} : Sequence{.stack = own[0]};
}

Sequence in_form(Region& region, const Sequence& sequence, const Form& form) {
  if (sequence.ragged && sequence.ragged->form == form) return sequence;
  const std::vector<Value> values = pack(region, sequence, form);
  std::span<const Value> rest = values;
  return unpack(rest, form);
}

Value starts_of(const Ragged& ragged) {
  if (ragged.starts) return *ragged.starts;
  Builder& b = *ragged.shapes.builder;
  const Value counts = flatten(b.reduce(ragged.shapes, {Reduction::product, {1}}));
  return b.concat({b.dims({0}, {1}), cumulative(counts, 0, Reduction::sum)}, 0);
}

Value item_at(Region& region, const Ragged& ragged, Value position) {
  Builder& b = region.builder();
  const Value row = b.gather(ragged.shapes, position, 0);
  Shape shape = ragged.form.item;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == Form::kVaries) shape[axis] = region.bind(b.slice(row, 0, axis, 1), {});
  }
  const Expr start = region.bind(b.gather(b.slice(starts_of(ragged), 0, 0, ragged.shapes.dim(0)), position, 0), {});
  b.require(less_equal(start + product(shape), ragged.elements.dim(0)),
            "the items of a sequence are larger than all its elements");
  const Value elements = b.slice(ragged.elements, 0, start, product(shape));
  return move_axis(b.reshape(elements, as_stored(shape, ragged.form.axis)), 0, ragged.form.axis);
}

Value joined_items(Region& region, Ragged ragged, std::optional<int> axis) {
  Builder& b = region.builder();
  Form& form = ragged.form;
  for (int other = 0; other < rank_of(form); ++other) {
    if (other == axis || form.item[other] != Form::kVaries) continue;
    form.item[other] = over_items(region, ragged, other, Reduction::max);
    b.require(less_equal(form.item[other], over_items(region, ragged, other, Reduction::min)),
              "the items that are joined differ in size");
  }
  if (!axis) {
    const Value items = b.reshape(ragged.elements, inserted(as_stored(form.item, form.axis), 0, ragged.shapes.dim(0)));
    return move_axis(items, 1, form.axis + 1);
  }
  if (*axis != form.axis) {
    return join_each(region, ragged, filled(b, with(form.item, *axis, 0), form.dtype, 0), *axis, std::identity());
  }
  const Shape rest = without(form.item, *axis);
  const Expr length = provably(less(0, product(rest))) ? ragged.elements.dim(0) / product(rest)
                                                       : over_items(region, ragged, *axis, Reduction::sum);
  return move_axis(b.reshape(ragged.elements, inserted(rest, 0, length)), 0, *axis);
}

}  // namespace ingot::importer
