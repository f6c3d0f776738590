// The parts of verify().
#pragma once

#include <span>

#include "base/fail.h"
#include "ir/graph.h"

namespace ingot::verification {

inline void expect(bool holds, std::string_view what) {
  if (!holds) fail(ErrorCode::invalid_model, "expected {}", what);
}

/// Sizes may use symbols, but not the variables of a loop.
void verify_sizes(std::span<const Expr> sizes);
void verify_nest(const Nest& nest, std::span<const Type> inputs, std::span<const Type> results);
/// All but the graphs nested in it. Shapes that may or may not agree pass, since Checks decide those.
void verify_op(const Op& op, std::span<const Type> inputs, std::span<const Type> results);

}  // namespace ingot::verification
