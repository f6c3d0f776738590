#include "calibrate/scores.h"

#include <fmt/format.h>

#include "calibrate/graph_copy.h"
#include "passes/quantise/quantised_layers.h"

namespace ingot {
namespace {

bool leads_to_softmax(const Graph& graph, const std::vector<std::vector<int>>& users, int id) {
  while (users[id].size() == 1 && users[id][0] != kGraphOutput) {
    id = users[id][0];
    const Op& op = graph.nodes[id].op;
    if (!is<op::Map, op::Reshape>(op)) return is<op::Softmax>(op);
  }
  return false;
}

}  // namespace

std::vector<ScoreProduct> score_products(const Graph& graph) {
  const std::vector<std::vector<int>> users = users_of(graph);
  std::map<std::string, int> counts;
  std::vector<ScoreProduct> products;
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    const bool is_whole = is<op::Attention>(node.op);
    if (!is_whole && !(is<op::MatMul>(node.op) && leads_to_softmax(graph, users, id))) continue;
    const Shape &q = graph.type(node.inputs[0]).shape, &k = graph.type(node.inputs[1]).shape;
    if (q.size() < 3 || k.size() != q.size() || q[q.size() - 2] != (is_whole ? k[2] : k.back())) continue;
    const std::string place = fmt::format("{} of {})", counts[node.origins.at(0)]++, node.origins.at(0));
    products.push_back({id, "(Scores " + place, {"(Queries " + place, "(Keys " + place}});
  }
  return products;
}

Imported with_rounded_scores(const Imported& imported, const QuantisationInfo& info) {
  std::map<std::string_view, DType> types;
  for (const QuantisationInfo::Layer& layer : info.layers) types[layer.node] = layer.dtype;
  std::map<int, ScoreProduct> chosen;
  for (const ScoreProduct& product : score_products(imported.graph)) {
    if (types.contains(product.name)) chosen[product.node] = product;
  }
  if (chosen.empty()) return imported;
  return copy_model(imported, [&](Builder& builder, int id, std::vector<Value> inputs) {
    for (int slot = 0; slot < 2 && chosen.contains(id); ++slot) {
      const auto range = static_cast<float>(info.ranges.at(chosen[id].operands[slot]));
      inputs[slot] = rounded_to_codes(inputs[slot], types[chosen[id].name], range);
    }
    return builder.add(imported.graph.nodes[id].op, inputs, imported.graph.nodes[id].results);
  });
}

}  // namespace ingot
