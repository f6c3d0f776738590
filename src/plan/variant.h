#pragma once

#include "plan/plan.h"

namespace ingot {

/// The elements of all its operands but the constants, by which its variant is chosen.
Expr problem_size(const Task& task);
/// Which way to run a routine at that size: 0 for its own tactic, or one more than the index of a variant.
std::size_t way_to_run(const Routine& routine, double size);

}  // namespace ingot
