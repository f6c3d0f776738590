#pragma once

#include "ir/builder.h"

namespace ingot {

/// The elements of a node's result, if it is a small integer tensor that follows from what is known() of the inputs.
std::optional<std::vector<Expr>> fold_dims(const Op& op, const std::vector<Value>& inputs, const Type& result);

/// The elements of a small tensor, in row-major order.
struct Known {
  Type type;
  std::vector<Expr> values;
  std::optional<Expr> at(const Coords& position) const;
};
/// The same for a view, Map, Concat, Gather or Reduce whose inputs are given.
std::optional<std::vector<Expr>> fold_elements(const Op& op, const std::vector<Known>& known, const Type& result);

}  // namespace ingot
