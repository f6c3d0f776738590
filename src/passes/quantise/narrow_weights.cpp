#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/small_float.h"
#include "base/system.h"
#include "ir/origins.h"
#include "passes/constants.h"
#include "passes/peak.h"
#include "passes/precise.h"
#include "passes/quantise/quantise.h"

namespace ingot {
namespace passes {
namespace {

bool reads_as_weights(const Node& node, std::size_t input, const Shape& shape) {
  if (shape.size() < 2) return false;
  // A Gather from a vector or from rows of coordinates is a lookup, perhaps of something exact, and not an embedding.
  const bool is_embedding = is<op::Gather>(node.op) && input == 0 && shape.back().constant() > kMostCoordinates;
  return is<op::MatMul, op::Conv>(node.op) || is_embedding;
}

/// By node: whether it is only ever read as weights, directly or through views.
std::vector<bool> find_weights(const Graph& graph, std::span<const std::string> fp32_nodes) {
  const std::vector<Precise> precise = find_precise(graph);
  std::vector<bool> weights(graph.nodes.size(), true);
  for (const Port& output : graph.outputs) weights[output.value.node] = false;
  for (std::size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const bool may_round = reads_as_weights(node, i, graph.type(node.inputs[i]).shape) &&
                             precise[node.inputs[i].node] == Precise::nothing && !stands_for_any(node, fp32_nodes);
      if (!(is_view(node.op) ? weights[id] : may_round)) weights[node.inputs[i].node] = false;
    }
  }
  return weights;
}

/// Whether the largest element neither overflows nor is so small that the others would lose their digits.
bool fits(const Tensor& tensor, DType narrow) {
  constexpr double kSmallestPeakInF16 = 0x1p-12;
  const double peak = peak_of(tensor);
  if (narrow == DType::f16 && peak > 0 && peak < kSmallestPeakInF16) return false;
  return std::isfinite(convert({.real = peak}, DType::f64, narrow).real);
}

/// Activations share a mean and resemble their neighbours, so a filter's rounding errors do less harm if they cancel.
/// Each weight is rounded as if it bore a little of the error so far.
template <auto kEncode, auto kDecode>
Tensor round_filters(const Tensor& filters, DType narrow) {
  constexpr float kShare = 0.1F;
  const Tensor rounded(narrow, filters.shape());
  const std::size_t count = filters.shape()[0], size = filters.count() / count;
  parallel_for(count, [&](std::size_t filter) {
    const auto* from = static_cast<const std::byte*>(filters.data()) + filter * size * sizeof(float);
    float error = 0;
    for (std::uint16_t& bits : rounded.values<std::uint16_t>().subspan(filter * size, size)) {
      float weight = 0;
      std::memcpy(&weight, std::exchange(from, from + sizeof weight), sizeof weight);
      bits = kEncode(weight == 0 ? weight : weight - kShare * error);
      if (std::isfinite(weight)) error += kDecode(bits) - weight;
    }
  });
  return rounded;
}

Tensor rounded(const Tensor& weights, DType narrow) {
  if (weights.shape().size() < 4) return weights.to(narrow);
  return narrow == DType::f16 ? round_filters<encode_f16, decode_f16>(weights, narrow)
                              : round_filters<encode_bf16, decode_bf16>(weights, narrow);
}

Graph narrow_level(const Graph& graph, DType narrow, std::span<const std::string> fp32_nodes) {
  const std::vector<bool> weights = find_weights(graph, fp32_nodes);
  const auto store_narrow = [&](Value value, const Sweep& sweep) -> Replacement {
    const auto* constant = value.as<op::Constant>();
    if (!constant || value.dtype() != DType::f32 || !weights[sweep.source()]) return std::nullopt;
    if (constant->value.count() <= kSmallConstant || !fits(constant->value, narrow)) return std::nullopt;
    return value.builder->cast(value.builder->constant(rounded(constant->value, narrow)), DType::f32);
  };
  return sweep(graph, {store_narrow});
}

}  // namespace
}  // namespace passes

Graph narrow_weights(const Graph& graph, DType narrow, std::span<const std::string> fp32_nodes) {
  return passes::at_every_level(graph,
                                [&](const Graph& level) { return passes::narrow_level(level, narrow, fp32_nodes); });
}

}  // namespace ingot
