#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "passes/constants.h"
#include "passes/passes.h"

namespace ingot {
namespace passes {
namespace {

bool reads_as_weights(const Node& node, std::size_t input) {
  return is<op::MatMul, op::Conv>(node.op) || (is<op::Gather>(node.op) && input == 0);
}

/// By node: whether it is only ever read as weights, directly or through views.
std::vector<bool> find_weights(const Graph& graph) {
  std::vector<bool> weights(graph.nodes.size(), true);
  for (const Port& output : graph.outputs) weights[output.value.node] = false;
  for (std::size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      // A Gather from a vector is a lookup, perhaps of something exact, and not an embedding.
      const bool is_matrix = graph.type(node.inputs[i]).shape.size() >= 2;
      if (is_view(node.op) ? !weights[id] : !is_matrix || !reads_as_weights(node, i)) weights[node.inputs[i].node] = false;
    }
  }
  return weights;
}

/// Whether the largest element neither overflows nor is so small that the others would lose their digits.
bool fits(const Tensor& tensor, DType narrow) {
  constexpr std::uint32_t kMagnitude = 0x7fff'ffff, kInfinity = 0x7f80'0000;
  constexpr double kSmallestPeakInF16 = 0x1p-12;
  std::uint32_t bits = 0;
  const auto* bytes = static_cast<const std::byte*>(tensor.data());
  for (std::size_t at = 0, end = tensor.bytes(); at < end; at += sizeof bits) {
    std::uint32_t element = 0;
    std::memcpy(&element, bytes + at, sizeof element);
    element &= kMagnitude;
    bits = std::max(bits, element < kInfinity ? element : 0);
  }
  const double peak = std::bit_cast<float>(bits);
  if (narrow == DType::f16 && peak > 0 && peak < kSmallestPeakInF16) return false;
  return std::isfinite(convert({.real = peak}, DType::f64, narrow).real);
}

Graph narrow_level(const Graph& graph, DType narrow) {
  const std::vector<bool> weights = find_weights(graph);
  const auto store_narrow = [&](Value value, const Sweep& sweep) -> Replacement {
    const auto* constant = value.as<op::Constant>();
    if (!constant || value.dtype() != DType::f32 || !weights[sweep.source()]) return std::nullopt;
    if (constant->value.count() <= kSmallConstant || !fits(constant->value, narrow)) return std::nullopt;
    return value.builder->cast(value.builder->constant(constant->value.to(narrow)), DType::f32);
  };
  return sweep(graph, {store_narrow});
}

}  // namespace
}  // namespace passes

Graph narrow_weights(const Graph& graph, DType narrow) {
  return passes::at_every_level(graph, [&](const Graph& level) { return passes::narrow_level(level, narrow); });
}

}  // namespace ingot
