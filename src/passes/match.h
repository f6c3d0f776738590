// Small questions that many rules ask about values.
#pragma once

#include <array>

#include "passes/rewrite.h"

namespace ingot::passes {

inline bool is_map(Value value, Fn fn) { return value.as<op::Map>() && value.as<op::Map>()->fn == fn; }
std::vector<Value> inputs_of(Value value);
/// The two inputs of a commutative Map, in both orders.
std::array<std::array<Value, 2>, 2> either_order(Value value);
/// The node that made `value`, on other inputs and with another shape.
Value remade(Value value, const std::vector<Value>& inputs, Shape shape);
/// The Map that made `value`, on inputs that may have other shapes.
Value remapped(Value value, const std::vector<Value>& inputs);

/// Whether the type is one that networks compute in, so that rounding may move.
bool is_real(DType dtype);
/// The number that every element holds, if a value is a constant or a view of one.
std::optional<double> uniform(Value value);
/// Whether a constant is `target`, as nearly as an exporter that works in `dtype` would write it.
bool is_about(double number, double target, DType dtype);

/// Views whose shapes are known to fit, even where that cannot be proved.
Value reshaped(Value value, Shape shape);
Value stretched(Value value, Shape shape);
/// `value` with leading axes of extent 1 added.
Value with_rank(Value value, int rank);
/// Swaps the last two axes.
Value transposed(Value matrices);
/// The input of a Broadcast that only stretches axes of extent 1, at the rank of its result. Otherwise `value`.
Value unstretched(Value value);
/// Whether `operand` of a Map of rank `rank` varies along `axis` at most.
bool varies_only_along(Value operand, int rank, int axis);

}  // namespace ingot::passes
