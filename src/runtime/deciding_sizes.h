#pragma once

#include <vector>

#include "ir/task.h"

namespace ingot {

/// Sizes whose values decide all that the task does. These are its symbols, except for those that occur only inside
/// formulas such as min(past + 1, limit) - past, whose value may stay the same from run to run while theirs changes.
std::vector<Expr> deciding_sizes(const Task& task);

}  // namespace ingot
