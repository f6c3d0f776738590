#include "calibrate/smooth.h"

#include <fmt/format.h>

#include <cmath>

#include "calibrate/equalise.h"
#include "calibrate/graph_copy.h"
#include "calibrate/quantised_graph.h"

namespace ingot {
namespace {

/// Values and weights each take half of a channel's excess.
std::optional<Tensor> gains_for(const NamedLayer& layer, std::int64_t channels, const Ranges& ranges) {
  constexpr double kSmallestShare = 0x1p-8;
  const auto others = ranges.find(other_channels_name(layer.tensors[0]));
  const double range = layer.range_in(ranges).value_or(0);
  if (others == ranges.end() || !(others->second < range)) return std::nullopt;
  const double usual = std::max(others->second, range * kSmallestShare);
  Tensor gains(DType::f32, {channels});
  for (std::size_t channel = 0; float& gain : gains.values<float>()) {
    const auto own = ranges.find(channel_name(layer.tensors[0], channel++));
    gain = static_cast<float>(std::sqrt(range / (own == ranges.end() ? usual : std::clamp(own->second, usual, range))));
  }
  return gains;
}

}  // namespace

std::string other_channels_name(const std::string& tensor) { return fmt::format("(Other channels of {})", tensor); }

std::set<ValueId> smoothable_tensors(const Graph& graph, std::span<const NamedLayer> layers) {
  constexpr std::int64_t kFewestChannels = 32;  // Among fewer, there is no telling what is usual.
  std::map<std::string, std::vector<const NamedLayer*>> by_name;
  for (const NamedLayer& layer : layers) by_name[layer.tensors[0]].push_back(&layer);
  std::set<ValueId> tensors;
  for (const auto& [name, readers] : by_name) {
    const ValueId tensor = readers[0]->input;
    const auto is_dense = [&](const NamedLayer* layer) {
      return layer->input == tensor && is<op::MatMul>(graph.nodes[layer->node].op);
    };
    if (std::ranges::all_of(readers, is_dense) && graph.type(tensor).shape.back().constant() >= kFewestChannels)
      tensors.insert(tensor);
  }
  return tensors;
}

void note_outliers(const std::string& tensor, std::span<const float> channels, Ranges& ranges) {
  // A smaller excess is not worth another multiplication for each element.
  constexpr double kUsualShare = 0.9, kLeastExcess = 2;
  std::vector<float> sorted(channels.begin(), channels.end());
  std::ranges::sort(sorted);
  const float usual = sorted[static_cast<std::size_t>(kUsualShare * static_cast<double>(sorted.size() - 1))];
  if (sorted.back() <= kLeastExcess * usual) return;
  ranges[other_channels_name(tensor)] = as_cached(usual);
  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    if (channels[channel] > usual) ranges[channel_name(tensor, channel)] = as_cached(channels[channel]);
  }
}

Imported smoothed(const Imported& imported, const QuantisationInfo& info) {
  const Graph& graph = imported.graph;
  const std::vector<NamedLayer> layers = named_layers(imported);
  const std::set<ValueId> tensors = smoothable_tensors(graph, layers);
  std::set<std::string_view> in_integers;
  for (const QuantisationInfo::Layer& layer : info.layers) {
    if (layer.dtype == DType::i8 || layer.dtype == DType::u8) in_integers.insert(layer.node);
  }
  std::map<int, std::pair<const NamedLayer*, Tensor>> changed;
  for (const NamedLayer& layer : layers) {
    if (!tensors.contains(layer.input) || !in_integers.contains(layer.name)) continue;
    if (const auto gains = gains_for(layer, graph.type(layer.input).shape.back().offset(), info.ranges))
      changed[layer.node] = {&layer, *gains};
  }
  if (changed.empty()) return imported;

  std::map<std::string, ValueId> renamed;
  std::map<ValueId, Value> smooth;  // Siblings must go on reading one tensor.
  Imported result = copy_model(imported, [&](Builder& builder, int id, std::vector<Value> inputs) {
    if (const auto found = changed.find(id); found != changed.end()) {
      const auto& [layer, gains] = found->second;
      const Value row = builder.constant(gains.to(inputs[0].dtype()));
      if (!smooth.contains(layer->input)) smooth.emplace(layer->input, inputs[0] * row);
      inputs = {smooth.at(layer->input), inputs[1] / builder.reshape(row, {gains.count(), 1})};
      for (const std::string& name : layer->tensors) renamed[name] = inputs[0].id;
    }
    return builder.add(graph.nodes[id].op, inputs, graph.nodes[id].results);
  });
  for (auto& [name, value] : result.tensors) {
    if (renamed.contains(name)) value = renamed[name];
  }
  return result;
}

}  // namespace ingot
