// Strides: how to choose them, see through views with them, and tell whether a heavy operation can use them.
#pragma once

#include <optional>

#include "ir/task.h"

namespace ingot {

/// Axes from the slowest in memory to the fastest.
using AxisOrder = std::vector<int>;

AxisOrder row_major(std::size_t rank);
AxisOrder channels_last(std::size_t rank);
/// The order that an operand's strides follow. Axes of one element and broadcast axes keep their row-major places.
AxisOrder order_of(const Operand& operand);

/// Elements packed in `order`, with the fastest axis padded to a multiple of `row_multiple`.
Operand packed(DType dtype, const Shape& shape, const AxisOrder& order, std::int64_t row_multiple = 1);
/// Whether the two address the same elements at the same coordinates.
bool same_addresses(const Operand& a, const Operand& b);

/// The elements of `base` at `at`, as an operand over `axes`, if strides can express that.
std::optional<Operand> restride(const Operand& base, const Coords& at, const Coords& axes, const Shape& shape);
/// The result of a view, given as its lowered Nest, over an input in `base`.
std::optional<Operand> through_view(const Operand& base, const Nest& view);

/// The order in which a heavy node would like its input, if it minds.
std::optional<AxisOrder> preferred_order(const Graph& graph, const Node& heavy, int input);
/// The type in which a heavy node that multiplies in `multiplied` reads this input.
DType operand_type(const Graph& graph, const Node& heavy, int input, DType multiplied);

/// Whether a heavy node that multiplies in `dtype` can read that input from `operand` with no copy.
bool suits(const Graph& graph, const Node& heavy, int input, const Operand& operand, DType dtype);

}  // namespace ingot
