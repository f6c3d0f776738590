#pragma once

#include "ir/graph.h"

namespace ingot {

/// Makes the weights of products and convolutions 2:4 sparse, by magnitude, and returns how many tensors that changed.
/// It leaves those that anything else reads too, such as a tied embedding. Every value keeps its id.
int prune_weights(Graph& graph);

}  // namespace ingot
