// Dense layers whose weights are rounded to 4 bits, with a scale for each block. Their activations stay in floats.
#pragma once

#include "ir/builder.h"

namespace ingot::passes {

bool can_pack_weights(const Graph& graph, const Node& layer);
Value with_packed_weights(Value layer);

}  // namespace ingot::passes
