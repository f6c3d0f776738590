#include "ir/graph.h"

namespace ingot {

std::vector<std::vector<int>> users_of(const Graph& graph) {
  std::vector<std::vector<int>> users(graph.nodes.size());
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const ValueId& input : graph.nodes[node].inputs) users[input.node].push_back(node);
  }
  for (const Port& output : graph.outputs) users[output.value.node].push_back(kGraphOutput);
  return users;
}

}  // namespace ingot
