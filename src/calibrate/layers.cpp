#include "calibrate/layers.h"

#include <fmt/format.h>

#include "passes/quantise/packed_layers.h"
#include "passes/quantise/quantised_layers.h"

namespace ingot {
namespace {

bool only_moves_or_converts(const Node& node) {
  const auto* map = std::get_if<op::Map>(&node.op);
  return is<op::Reshape, op::Transpose>(node.op) || (map != nullptr && map->fn == Fn::cast);
}

}  // namespace

std::optional<double> NamedLayer::range_in(const Ranges& ranges) const {
  for (const std::string& tensor : tensors) {
    if (ranges.contains(tensor)) return ranges.at(tensor);
  }
  return std::nullopt;
}

std::vector<NamedLayer> named_layers(const Imported& imported) {
  const Graph& graph = imported.graph;
  std::map<ValueId, std::vector<std::string>> names;
  for (const auto& [name, value] : imported.tensors) names[value].push_back(name);

  std::map<std::string, int> unnamed;
  std::vector<NamedLayer> layers;
  for (const int node : quantisable_layers(graph)) {
    const std::string& name = graph.nodes[node].origins.at(0);
    ValueId source = graph.nodes[node].inputs[0];
    while (!names.contains(source) && only_moves_or_converts(graph.producer(source)))
      source = graph.producer(source).inputs[0];
    // It lies inside one ONNX node, or a function.
    if (!names.contains(source)) names[source] = {fmt::format("(Operand {} of {})", unnamed[name]++, name)};
    layers.push_back({node, name, graph.nodes[node].inputs[0], names[source]});
  }
  return layers;
}

std::map<int, float> ranges_of_layers(const Imported& imported, const QuantisationInfo& info) {
  std::map<std::string_view, DType> quantised;
  for (const QuantisationInfo::Layer& layer : info.layers) {
    if (is_coded(layer.dtype)) quantised[layer.node] = layer.dtype;
  }
  std::map<int, float> ranges;
  if (quantised.empty()) return ranges;
  for (const NamedLayer& layer : named_layers(imported)) {
    if (!quantised.contains(layer.name)) continue;
    const std::optional<double> range = layer.range_in(info.ranges);
    const bool is_packed = quantised[layer.name] == DType::i4 &&
                           passes::can_pack_weights(imported.graph, imported.graph.nodes[layer.node]);
    if (range || is_packed) ranges[layer.node] = static_cast<float>(range.value_or(0));
  }
  return ranges;
}

void settle_types(const Imported& imported, DType dtype, QuantisationInfo& info) {
  const std::map<int, DType> types = types_of_layers(imported.graph, dtype, ranges_of_layers(imported, info));
  for (std::size_t i = 0; const NamedLayer& layer : named_layers(imported)) {
    if (types.contains(layer.node)) info.layers[i].dtype = types.at(layer.node);
    ++i;
  }
}

DType float_type(const Graph& graph, const NamedLayer& layer, Precision precision) {
  const DType declared = graph.type(layer.input).dtype;
  if (declared != DType::f32 || precision == Precision::as_model) return declared;
  return precision == Precision::fp16 ? DType::f16 : DType::bf16;
}

}  // namespace ingot
