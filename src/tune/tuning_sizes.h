#pragma once

#include <vector>

#include "plan/plan.h"

namespace ingot {

/// The symbol's value in `values`. Sizes that depend on data are not known at all, so any modest value serves for them.
std::int64_t value_or_guess(const Atom& symbol, const Bindings& values);

/// Whether the model can run at these sizes. At others, a kernel could read out of bounds.
bool checks_hold(const Plan& plan, const Bindings& values);

/// The further sizes at which a wide profile is tuned: its two ends, and a point between each and `typical` if they are
/// far apart. A symbol with no upper bound keeps its typical value.
std::vector<Bindings> further_sizes(const Plan& plan, const Bindings& typical);

/// `values` if the condition holds there, or else with its symbols at their least. Null if it does not hold even then.
std::optional<Bindings> size_within(const Expr& condition, Bindings values);

}  // namespace ingot
