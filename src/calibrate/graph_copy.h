#pragma once

#include "ir/builder.h"
#include "onnx/import.h"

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

/// The same for a whole model, whose ports and names follow their values. `make` is also given the builder.
inline Imported copy_model(const Imported& imported, const auto& make) {
  const Graph& graph = imported.graph;
  Imported result = imported;
  result.graph = {};
  Builder builder(result.graph);
  const auto copies =
      copy_nodes(graph, builder, [&](int id, const std::vector<Value>& inputs) { return make(builder, id, inputs); });
  const auto copy_of = [&](ValueId value) { return copies[value.node][value.result].id; };
  for (const auto& [name, value] : graph.inputs) result.graph.inputs.push_back({name, copy_of(value)});
  for (const auto& [name, value] : graph.outputs) result.graph.outputs.push_back({name, copy_of(value)});
  for (auto& [name, value] : result.tensors) value = copy_of(value);
  return result;
}

}  // namespace ingot
