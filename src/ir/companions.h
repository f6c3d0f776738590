// Ports hold only tensors of a fixed rank. Anything else has a companion port, whose name ends in one of these.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace ingot {

/// For a sequence, whose own port is a vector of all its items' elements: their shapes, in i64 [items, rank].
inline constexpr std::string_view kShapesSuffix = "[shapes]";
/// For an output whose rank varies: an empty tensor, whose shape has a 0 for each axis that the output now lacks.
/// These come last, and users never see them.
inline constexpr std::string_view kAxesSuffix = "[axes]";

/// Output `index` as users see it. `result` gives any output as the graph has it.
Tensor as_seen(const Graph& graph, std::size_t index, const std::function<Tensor(std::size_t)>& result);
/// The outputs that users see.
std::span<const Port> seen_outputs(const Graph& graph);

}  // namespace ingot
