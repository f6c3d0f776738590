// How a sequence of dynamic length is held in tensors.
#pragma once

#include <span>

#include "onnx/rule/item.h"

namespace ingot::importer {

/// None for an empty list, which suits any form.
using MaybeForm = std::optional<Form>;

/// Sizes that mean nothing outside `inner` count as varying.
MaybeForm form_of(const Sequence& sequence, const Region* inner = nullptr);
/// A form that holds the items of both.
MaybeForm common_form(const MaybeForm& a, const MaybeForm& b);

/// No tensors, a stack, or the elements and the shapes. Each grows along axis 0 when an item is appended.
std::vector<Value> pack(Region& region, const Sequence& sequence, const MaybeForm& form);
/// Takes its tensors off the front of `values`.
Sequence unpack(std::span<const Value>& values, const MaybeForm& form);
/// As a stack or ragged.
Sequence in_form(Region& region, const Sequence& sequence, const Form& form);

/// Where each item's elements start, and then their count.
Value starts_of(const Ragged& ragged);
Value item_at(Region& region, const Ragged& ragged, Value position);
/// The items joined along one of their axes, or with none along a new first axis. Their other sizes must turn out
/// equal.
Value joined_items(Region& region, Ragged ragged, std::optional<int> axis);

}  // namespace ingot::importer
