// The first step in binding a Nest: fixing its shapes, and making its loops as few and as regular as they can be.
#pragma once

#include <optional>

#include "ir/task.h"

namespace ingot::cpu {

/// The task's Nest with no symbols and no axes of extent 1, in which the `at` of each load and store is one address.
/// Axes that are divided by a constant are split, and axes that run on from one another are merged.
Nest flatten(const Task& task, const Bindings& symbols);

inline bool is_access(const Instruction& instruction) {
  return instruction.opcode == Opcode::load || instruction.opcode == Opcode::reload ||
         instruction.opcode == Opcode::store;
}

/// Of a variable whose extent is a constant.
inline std::int64_t extent_of(const Expr& variable) { return variable.atom()->a.offset(); }

/// How much `expr` grows with each step of `variable`, if that is a constant.
std::optional<std::int64_t> stride_of(const Expr& expr, const Expr& variable);

}  // namespace ingot::cpu
