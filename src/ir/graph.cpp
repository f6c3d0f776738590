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

std::set<int> symbols_of(const Node& node) {
  Graph alone;
  alone.nodes.push_back(node);
  std::set<int> ids;
  map_exprs(alone, [&](const Expr& expr) {
    expr.for_each_leaf([&](const Atom& leaf) {
      if (leaf.kind == Atom::Kind::symbol) ids.insert(leaf.id);
    });
    return expr;
  });
  return ids;
}

std::map<int, Expr> named_formulas(const Graph& graph, const Node& node) {
  const auto* bind = std::get_if<op::BindDims>(&node.op);
  const auto* dims = bind ? std::get_if<op::Dims>(&graph.producer(node.inputs[0]).op) : nullptr;
  std::map<int, Expr> formulas;
  for (std::size_t i = 0; dims != nullptr && i < dims->values.size(); ++i) {
    if (const Atom* symbol = bind->symbols[i].atom()) formulas[symbol->id] = dims->values[i];
  }
  return formulas;
}

}  // namespace ingot
