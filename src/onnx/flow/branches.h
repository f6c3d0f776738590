#pragma once

#include "onnx/rule/item.h"

namespace ingot::importer {

/// Two regions, of which a condition chooses one when the model runs.
class Branches : public std::enable_shared_from_this<Branches> {
 public:
  Branches(Region& outer, Value condition)
      : outer_(outer), condition_(condition), sides_{Region(&outer), Region(&outer)} {}

  Region& side(bool which) { return sides_[which ? 1 : 0]; }
  /// Whether nodes of `region` can still be imported on both sides.
  bool is_open_in(const Region& region) const { return &region == &outer_ && !only_side_; }

  /// Each side's items as items of the outer region, from one If. Those that differ in rank stay forked.
  Items join(const Items& if_false, const Items& if_true);
  /// From now on the model requires that the condition has this value.
  void settle(bool which);
  /// As a plain tensor. If the ranks differ, that settles the condition: as false, unless it is settled already.
  Value resolve(const Forked& forked);
  /// At the higher of its ranks, and an empty tensor whose shape has a 1 for each axis that it really has.
  std::pair<Value, Value> with_optional_axes(const Forked& forked);

 private:
  using Pair = std::array<Value, 2>;
  std::vector<Value> choose(const std::vector<Pair>& pairs);
  std::optional<Value> as_formula(const Pair& pair);
  Expr common_extent(const Expr& if_false, const Expr& if_true);
  std::shared_ptr<const Graph> graph_of(int which, std::span<const Value> inputs, const std::vector<Pair>& pairs);
  /// Repeats in the outer region what the only side has done.
  Value hoist(Value inner);

  Region& outer_;
  Value condition_;
  std::array<Region, 2> sides_;
  std::optional<bool> only_side_;
  std::vector<std::vector<Value>> hoisted_;  ///< By node.
};

/// The item, with a forked tensor resolved.
Item unforked(const Item& item);

}  // namespace ingot::importer
