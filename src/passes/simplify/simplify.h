// Passes that hold for every target. Each keeps the graph's meaning and its ports, and reaches into nested graphs.
#pragma once

#include "ir/graph.h"

namespace ingot {

/// Everything that holds for every target and profile: folding constants and batch norms, recognising norms, GELU and
/// attention, merging sibling products, and turning special convolutions into plain ones. Its result is the portable
/// graph that an engine stores.
Graph simplify(const Graph& graph);

/// Gives symbols the narrower `ranges` and tidies the views and Dims that this decides. It makes no large constant, so
/// plans share the portable graph's weights.
Graph specialise(const Graph& graph, const std::map<int, Interval>& ranges);

}  // namespace ingot
