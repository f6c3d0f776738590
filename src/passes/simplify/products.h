// Products of several values, in whatever order a model multiplies them.
#pragma once

#include "passes/rewrite.h"

namespace ingot::passes {

struct Factor {
  Value value;
  bool divides = false;
};

/// One factor of a product, and all the others.
struct Factoring {
  Factor chosen;
  std::vector<Factor> others;
};

/// Every way to take one factor out of a few nested multiplications and divisions. A factor may itself be a product.
std::vector<Factoring> factorings(Value product);
/// Every way to take a further factor, that does not divide, out of `factors`.
std::vector<Factoring> factorings(const std::vector<Factor>& factors);
Value times(Value value, const std::vector<Factor>& factors);

}  // namespace ingot::passes
