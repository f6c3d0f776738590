#pragma once

#include <compare>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "ir/ops.h"

namespace ingot {

struct Type {
  DType dtype = DType::f32;
  Shape shape;
  INGOT_FIELDS("type", dtype, shape)
  bool operator==(const Type&) const = default;
};

/// One result of one node.
struct ValueId {
  int node = -1, result = 0;
  INGOT_FIELDS("value", node, result)
  auto operator<=>(const ValueId&) const = default;
};

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  std::vector<Type> results;
  std::vector<std::string> origins;  ///< The ONNX nodes that it stands for.
  INGOT_FIELDS("node", op, inputs, results, origins)
};

/// A named input or output.
struct Port {
  std::string name;
  ValueId value;
  INGOT_FIELDS("port", name, value)
};

/// What the model needs of its symbols. It is tested as soon as they are all bound.
struct Check {
  Expr condition;
  std::string message;
  INGOT_FIELDS("check", condition, message)
};

/// Nodes come after their inputs. Each dimension of a top-level input is a constant or a bare symbol. Symbol ids are
/// unique across a graph and the graphs nested in it, which may use the outer symbols.
struct Graph {
  std::deque<Node> nodes;  ///< A deque, so that references survive additions.
  std::vector<Port> inputs, outputs;
  std::vector<Check> checks;
  INGOT_FIELDS("graph", nodes, inputs, outputs, checks)

  const Node& producer(ValueId value) const { return nodes[value.node]; }
  const Type& type(ValueId value) const { return producer(value).results[value.result]; }
};

/// For each node, the nodes that read any of its results, once for each use. A graph output counts as kGraphOutput.
std::vector<std::vector<int>> users_of(const Graph& graph);
inline constexpr int kGraphOutput = -1;

/// A copy with `change` applied to every Expr, in nested graphs and Nests too.
Graph map_exprs(const Graph& graph, const std::function<Expr(const Expr&)>& change);
Nest map_exprs(const Nest& nest, const std::function<Expr(const Expr&)>& change);

/// The ids of the symbols that a node's op and results use.
std::set<int> symbols_of(const Node& node);

/// For a BindDims that only gives names to formulas, those by the ids of their symbols.
std::map<int, Expr> named_formulas(const Graph& graph, const Node& node);

/// Throws unless every reference, attribute and type is consistent, so that a graph from a file is safe to compile.
void verify(const Graph& graph);

}  // namespace ingot
