// Integers that follow from sizes and positions alone, such as the indices by which a model looks up each row's mask.
#pragma once

#include <optional>
#include <span>

#include "ir/graph.h"

namespace ingot::independence {

/// Every element of an i64 or boolean tensor, as an Expr in which the variable numbered k is its place on axis k.
using Formula = std::optional<Expr>;

/// Known if the constant rises by a fixed step.
Formula formula_of(const Tensor& constant);

/// Turns each instruction whose value follows from the inputs' formulas into an `index`, and puts such values in place
/// of the variables that they were bound to. The result is only for analysis: it holds for runs with no bad index.
Nest with_known_integers(Nest nest, std::span<const Formula> inputs);

/// Of the only result of a nest that with_known_integers() gave.
Formula formula_of(const Nest& nest, const Type& result);

}  // namespace ingot::independence
