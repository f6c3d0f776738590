#include "calibrate/equalise.h"

#include <fmt/format.h>

#include "calibrate/graph_copy.h"
#include "passes/filters.h"

namespace ingot {
namespace {

using Users = std::vector<std::vector<int>>;

/// The number in a constant of one element.
std::optional<double> scalar_in(const Graph& graph, ValueId value) {
  const auto* constant = std::get_if<op::Constant>(&graph.producer(value).op);
  if (constant == nullptr || constant->value.count() != 1) return std::nullopt;
  return constant->value.to(DType::f64).values<double>()[0];
}

bool commutes_with_gains(const Graph& graph, const Node& node) {
  if (const auto* pool = std::get_if<op::Pool>(&node.op)) return pool->mode == op::Pool::Mode::max;
  const auto* map = std::get_if<op::Map>(&node.op);
  return map != nullptr && map->fn == Fn::max && scalar_in(graph, node.inputs[1]) == 0;
}

/// A bias or a step of a batch norm.
bool is_affine_in_channels(const Graph& graph, const Node& node) {
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map == nullptr || (map->fn != Fn::add && map->fn != Fn::subtract && map->fn != Fn::multiply)) return false;
  const Shape& shape = graph.type(node.inputs[1]).shape;
  return shape.size() + 1 < node.results[0].shape.size() ||
         provably(less_equal(product(shape), node.results[0].shape[1]));
}

/// The node after which gains cost nothing, because they fold into the convolution before it.
std::optional<int> place_for_gains(const Graph& graph, const Users& users, ValueId tensor) {
  int node = tensor.node;
  while (commutes_with_gains(graph, graph.nodes[node])) {
    node = graph.nodes[node].inputs[0].node;
    if (users[node].size() != 1) return std::nullopt;
  }
  int source = node;
  while (is_affine_in_channels(graph, graph.nodes[source])) source = graph.nodes[source].inputs[0].node;
  return is<op::Conv>(graph.nodes[source].op) ? std::optional(node) : std::nullopt;
}

/// For each input channel, its largest weight in any of these convolutions.
std::vector<double> weight_sizes(const Graph& graph, std::span<const int> readers) {
  std::vector<double> sizes;
  for (const int reader : readers) {
    const Tensor weights = passes::floats_of(graph, graph.nodes[reader].inputs[1]);
    const std::int64_t channels = weights.shape()[1], taps = weights.count() / weights.shape()[0] / channels;
    sizes.resize(channels);
    const passes::Filters by_input{.count = channels, .inner = taps};
    const std::span<float> each = weights.values<float>();
    by_input.for_each(weights.count(), [&](std::int64_t element, std::int64_t channel) {
      sizes[channel] = std::max<double>(sizes[channel], std::abs(each[element]));
    });
  }
  return sizes;
}

/// They make each channel's values and weights equally large, which also leaves room above the small channels for
/// values that the samples lacked.
std::optional<Tensor> gains_for(const NamedLayer& layer, const std::vector<double>& weights, const Ranges& ranges) {
  constexpr double kSmallestShare = 0x1p-8;  // A channel may be all zeros.
  const double range = layer.range_in(ranges).value_or(0), heaviest = std::ranges::max(weights);
  if (!(range > 0 && heaviest > 0)) return std::nullopt;
  std::vector<double> gains;
  double widest = 0;
  for (const double weight : weights) {
    const auto measured = ranges.find(channel_name(layer.tensors[0], gains.size()));
    if (measured == ranges.end()) return std::nullopt;
    const double size = std::clamp(measured->second, range * kSmallestShare, range);
    widest = std::max(widest, size * gains.emplace_back(std::sqrt(std::max(weight, heaviest * kSmallestShare) / size)));
  }
  Tensor result(DType::f32, {std::ssize(gains)});
  std::ranges::transform(gains, result.values<float>().begin(),
                         [&](double gain) { return static_cast<float>(gain * range / widest); });
  return result;
}

}  // namespace

std::set<ValueId> equalisable_tensors(const Graph& graph, std::span<const NamedLayer> layers) {
  const Users users = users_of(graph);
  std::set<ValueId> tensors;
  for (const NamedLayer& layer : layers) {
    const auto convolves_it = [&](int user) {
      const auto* conv = user == kGraphOutput ? nullptr : std::get_if<op::Conv>(&graph.nodes[user].op);
      return conv != nullptr && conv->groups == 1 && !conv->transposed &&
             is<op::Constant>(graph.producer(graph.nodes[user].inputs[1]).op);
    };
    if (graph.type(layer.input).dtype == DType::f32 && std::ranges::all_of(users[layer.input.node], convolves_it) &&
        place_for_gains(graph, users, layer.input)) {
      tensors.insert(layer.input);
    }
  }
  return tensors;
}

std::string channel_name(const std::string& tensor, std::size_t channel) {
  return fmt::format("(Channel {} of {})", channel, tensor);
}

Imported equalised(const Imported& imported, const Ranges& ranges) {
  const Graph& graph = imported.graph;
  const Users users = users_of(graph);
  const std::vector<NamedLayer> layers = named_layers(imported);
  std::set<ValueId> tensors = equalisable_tensors(graph, layers);
  std::map<int, Tensor> of_results, of_weights;
  for (const NamedLayer& layer : layers) {
    if (tensors.erase(layer.input) == 0) continue;
    const std::optional<Tensor> gains = gains_for(layer, weight_sizes(graph, users[layer.input.node]), ranges);
    if (!gains) continue;
    of_results[place_for_gains(graph, users, layer.input).value()] = *gains;
    for (const int reader : users[layer.input.node]) of_weights[reader] = *gains;
  }
  if (of_results.empty()) return imported;

  const auto along_channels = [](const Tensor& gains, Value value) {
    Shape shape(value.rank() - 1, 1);
    shape[0] = gains.count();
    return value.builder->reshape(value.builder->constant(gains), shape);
  };
  return copy_model(imported, [&](Builder& builder, int id, std::vector<Value> inputs) {
    const Node& node = graph.nodes[id];
    if (of_weights.contains(id)) inputs[1] = inputs[1] / along_channels(of_weights[id], inputs[1]);
    std::vector<Value> values = builder.add(node.op, inputs, node.results);
    if (of_results.contains(id)) values[0] = values[0] * along_channels(of_results[id], values[0]);
    return values;
  });
}

}  // namespace ingot
