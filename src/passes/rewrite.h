// The rewrite driver. It copies a graph node by node through a Builder, and offers each copy to some rules. A rule
// therefore sees inputs that have already been rewritten, and equal nodes are shared as it goes.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "ir/builder.h"

namespace ingot::passes {

/// What a rule may ask about the sweep that calls it.
class Sweep {
 public:
  /// How often a value's node is read. It is an estimate, so it may decide whether a rewrite pays but not whether it is
  /// right.
  int uses(Value value) const { return value.id.node < std::ssize(uses_) ? uses_[value.id.node] : 0; }
  bool is_shared(Value value) const { return uses(value) > 1; }
  /// The node being copied, as an index into the graph that is being swept.
  int source() const { return source_; }

 protected:
  std::vector<int> uses_;
  int source_ = 0;
};

using Replacement = std::optional<Value>;
/// Gives another way to compute a node's only result. One that is not provably of the same type is ignored.
using Rule = std::function<Replacement(Value, const Sweep&)>;
using Rules = std::vector<Rule>;

/// A rule that is not offered its own results, for one that would otherwise rewrite them again.
Rule once_for_each_node(Rule rule);

/// Offers each node to the rules once, and drops what is then unused. Nested graphs stay as they are.
Graph sweep(const Graph& graph, const Rules& rules);
/// The same for rules that all need a node of this kind, without the copy if there is none.
template <class Kind>
Graph sweep_for(Graph graph, const Rules& rules) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return is<Kind>(node.op); })) return graph;
  return sweep(graph, rules);
}
/// Sweeps until nothing changes.
Graph settle(const Graph& graph, const Rules& rules);
/// Applies `pass` to each nested graph, innermost first, and then to the graph itself.
Graph at_every_level(Graph graph, const std::function<Graph(Graph)>& pass);

}  // namespace ingot::passes
