#pragma once

#include "ir/graph.h"

namespace ingot::importer {

/// The axis along which `after` is the input `before` with more at its end, if neither the elements nor the length of
/// `before` matter to that, to the `others` or to a check. A loop need not carry such a value from trip to trip.
std::optional<int> appended_axis(const Graph& graph, ValueId before, ValueId after, std::vector<ValueId> others);

}  // namespace ingot::importer
