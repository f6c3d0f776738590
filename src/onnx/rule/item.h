// What a name in a model may stand for. Only tensors outlive the import.
#pragma once

#include <array>
#include <variant>

#include <algorithm>
#include "onnx/rule/region.h"

namespace ingot::importer {

/// What the items of a sequence have in common.
struct Form {
  static constexpr std::int64_t kVaries = -1;
  DType dtype = DType::f32;
  Shape item;
  int axis = 0;  ///< That which comes first where items of different shapes are stored.

  bool is_ragged() const { return std::ranges::count(item, kVaries) > 0; }
  bool operator==(const Form&) const = default;
};

/// Items that differ in shape.
struct Ragged {
  Form form;
  Value elements;               ///< Of all the items, in one vector.
  Value shapes;                 ///< i64 [items, rank]
  std::optional<Value> starts;  ///< Of each item in `elements`, where it pays to work them out ahead of a loop.
};

/// If its length is known only at run time, a sequence has one of the other two forms in place of `items`.
struct Sequence {
  std::vector<Value> items;
  std::optional<Value> stack;  ///< Items of one shape, along axis 0.
  std::optional<Ragged> ragged;

  bool is_list() const { return !stack && !ragged; }
};

class Branches;

/// A tensor whose rank depends on a condition. Rules never see one: each node that reads it is imported in both
/// branches, until the ranks agree again.
struct Forked {
  std::shared_ptr<Branches> branches;
  std::array<Value, 2> sides;  ///< By the condition's value.
};

/// An optional is its content, or nothing.
using Item = std::variant<std::monostate, Value, Sequence, Forked>;
using Items = std::vector<Item>;

/// Throws unless the item is a tensor.
Value as_tensor(const Item& item);
/// Region::adopt() for all that a tensor or a sequence holds.
Item adopt(Region& region, Item item);

}  // namespace ingot::importer
