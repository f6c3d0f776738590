// Which steps of a plan have 2:4 sparse weights.
#pragma once

#include "plan/plan.h"

namespace ingot {

/// Whether it skips the zeros.
inline bool is_sparse(const Tactic& tactic) { return tactic.kernel.ends_with("sparse"); }

/// Sets Operand::sparse_axis wherever the weights bear it out, before tuning. Tasks then differ from their dense twins,
/// so the two share no routine and no entry in a timing cache.
void mark_sparse_weights(Plan& plan);
/// Whether all the weights of the task's anchor, or of a pair's first, are marked.
bool has_sparse_weights(const Task& task);
/// Logs which steps of a tuned plan are eligible for a sparse kernel, and which have one.
void report_sparse_layers(const Plan& plan);

}  // namespace ingot
