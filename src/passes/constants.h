// Constant folding. Views and widening casts of large constants stay as they are, since reading through them is free.
#pragma once

#include "passes/rewrite.h"

namespace ingot::passes {

/// Constants of up to this many elements are cheap enough to copy freely.
inline constexpr std::int64_t kSmallConstant = 1024;

/// Whether a value is a Constant, or static views and casts of one.
bool is_constant(const Graph& graph, ValueId value);
inline bool is_constant(Value value) { return is_constant(value.builder->graph(), value.id); }
/// The elements of a value that a few nodes compute from Constants alone.
Tensor contents(const Graph& graph, ValueId value);
/// The same as a Constant.
inline Value folded(Value value) { return value.builder->constant(contents(value.builder->graph(), value.id)); }

/// Whether changed weights would take the place of the old ones, and no more room.
bool can_change(Value weights, const Sweep& sweep);

Replacement fold_constants(Value value, const Sweep& sweep);
/// Leaves whatever would make a constant that is not small.
Replacement fold_small_constants(Value value, const Sweep& sweep);

}  // namespace ingot::passes
