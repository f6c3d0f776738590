#pragma once

#include "ir/builder.h"

namespace ingot {

/// Copies each node through `make`, which is given its index and the copies of its inputs. Unlike a sweep, it may give
/// inputs other types, and it says what became of each node. The outputs are left to the caller.
inline std::vector<std::vector<Value>> copy_nodes(const Graph& graph, Builder& builder, const auto& make) {
  std::vector<std::vector<Value>> copies;
  for (const Node& node : graph.nodes) {
    builder.set_origins(node.origins);
    std::vector<Value> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(copies[input.node][input.result]);
    copies.push_back(make(static_cast<int>(copies.size()), inputs));
  }
  builder.set_origins({});
  builder.graph().checks = graph.checks;
  return copies;
}

}  // namespace ingot
