#pragma once

#include "ir/builder.h"

namespace ingot {

/// The elements of a node's result, if it is a small integer tensor that follows from what is known() of the inputs.
std::optional<std::vector<Expr>> fold_dims(const Op& op, const std::vector<Value>& inputs, const Type& result);

}  // namespace ingot
