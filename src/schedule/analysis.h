#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace ingot {

/// The facts about a graph's nodes that scheduling keeps asking for. Nodes are named by their index.
class Analysis {
 public:
  explicit Analysis(const Graph& graph);

  const Graph& graph() const { return graph_; }
  int size() const { return static_cast<int>(graph_.nodes.size()); }
  const Node& node(int id) const { return graph_.nodes[id]; }
  /// Once for each use, with kGraphOutput for an output.
  const std::vector<int>& users(int id) const { return users_[id]; }
  bool is_output(int id) const;

  /// An input or a constant: in memory before the plan starts.
  bool is_source(int id) const { return is<op::Input, op::Constant, op::Draws>(node(id).op); }
  /// A view, or the exact widening of float constants or 8-bit activations: only another way to read its input.
  bool is_alias(int id) const;
  /// Widened 8-bit activations, perhaps shifted and scaled by constants. Reading those costs less than reading this.
  bool is_dequantisation(int id) const;
  /// Whether any one element can be computed alone, so that the node can be substituted into its readers.
  bool is_elementwise(int id) const;
  /// Whether its one result is written by one plain store, at which an epilogue can be attached.
  bool takes_epilogue(int id) const;

  /// The node's meaning. Not for sources, Attention or host ops.
  const Nest& nest(int id) const;

 private:
  const Graph& graph_;
  std::vector<std::vector<int>> users_;
  mutable std::vector<std::optional<Nest>> nests_;
};

}  // namespace ingot
