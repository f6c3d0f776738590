#include "passes/pruning.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/system.h"
#include "ir/sparsity.h"
#include "passes/constants.h"
#include "passes/filters.h"

namespace ingot {
namespace {

bool is_all_zeros(const Graph& graph, ValueId value) {
  if (!passes::is_constant(graph, value)) return false;
  const Tensor floats = passes::floats_of(graph, value);
  return std::ranges::all_of(floats.values<float>(), [](float element) { return element == 0; });
}

/// Whether zeros in its first input give zeros, as they do in the steps that quantise and dequantise weights.
bool keeps_zeros(const Graph& graph, const Node& node) {
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map == nullptr || graph.type(node.inputs[0]).shape != node.results[0].shape) return false;
  if (map->fn == Fn::add || map->fn == Fn::subtract) return is_all_zeros(graph, node.inputs[1]);
  constexpr std::array kKeepers{Fn::cast, Fn::multiply, Fn::divide, Fn::round, Fn::saturate};
  return std::ranges::count(kKeepers, map->fn) > 0;
}

/// The axis of input channels in one of a node's inputs, given that in its result.
std::optional<int> axis_in_input(const Graph& graph, const Node& node, std::size_t input, std::optional<int> axis) {
  if (input == 1) return sparsifiable_axis(node.op, graph.type(node.inputs[1]).shape);
  if (input != 0 || !axis) return std::nullopt;
  if (const auto* transpose = std::get_if<op::Transpose>(&node.op)) return transpose->order[*axis];
  return keeps_zeros(graph, node) ? axis : std::nullopt;
}

/// By node: the axis of input channels, if all that reads it takes it as weights with the same one.
std::vector<std::optional<int>> channel_axes(const Graph& graph) {
  std::vector<std::optional<int>> axes(graph.nodes.size());
  std::vector<bool> is_read(graph.nodes.size());
  for (const Port& output : graph.outputs) is_read[output.value.node] = true;
  for (std::size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    for (std::size_t input = 0; input < node.inputs.size() && is_read[id]; ++input) {
      const int source = node.inputs[input].node;
      const std::optional<int> axis = axis_in_input(graph, node, input, axes[id]);
      axes[source] = !is_read[source] || axes[source] == axis ? axis : std::nullopt;
      is_read[source] = true;
    }
  }
  return axes;
}

int prune_nested(std::shared_ptr<const Graph>& nested) {
  Graph copy = *nested;
  const int pruned = prune_weights(copy);
  nested = std::make_shared<const Graph>(std::move(copy));
  return pruned;
}

}  // namespace

int prune_weights(Graph& graph) {
  std::atomic<int> pruned = 0;
  const std::vector<std::optional<int>> axes = channel_axes(graph);
  parallel_for(graph.nodes.size(), [&](std::size_t id) {
    auto* constant = std::get_if<op::Constant>(&graph.nodes[id].op);
    if (constant == nullptr || !axes[id]) return;
    const Operand weights = sparse_along(constant->value, *axes[id]);
    if (is_two_of_four(weights, constant->value.data())) return;
    const Tensor copy(weights.dtype, constant->value.shape());  // The original may be the caller's.
    std::memcpy(copy.data(), constant->value.data(), copy.bytes());
    make_two_of_four(weights, copy.data());
    constant->value = copy;
    ++pruned;
  });
  for (Node& node : graph.nodes) {
    if (auto* choice = std::get_if<op::If>(&node.op))
      pruned += prune_nested(choice->then_branch) + prune_nested(choice->else_branch);
    if (auto* loop = std::get_if<op::Loop>(&node.op)) pruned += prune_nested(loop->body);
  }
  return pruned;
}

}  // namespace ingot
