#include "ir/companions.h"

#include <algorithm>

namespace ingot {

std::span<const Port> seen_outputs(const Graph& graph) {
  std::span<const Port> ports = graph.outputs;
  while (!ports.empty() && ports.back().name.ends_with(kAxesSuffix)) ports = ports.first(ports.size() - 1);
  return ports;
}

Tensor as_seen(const Graph& graph, std::size_t index, const std::function<Tensor(std::size_t)>& result) {
  Tensor output = result(index);
  for (std::size_t hidden = seen_outputs(graph).size(); hidden < graph.outputs.size(); ++hidden) {
    if (graph.outputs[hidden].name != graph.outputs[index].name + std::string(kAxesSuffix)) continue;
    const Extents is_present = result(hidden).shape();
    Extents shape;
    for (std::size_t axis = 0; axis < output.shape().size(); ++axis) {
      if (is_present.at(axis) != 0) shape.push_back(output.shape()[axis]);
    }
    return Tensor::borrow(output.data(), output.dtype(), shape, output.device(), std::make_shared<Tensor>(output));
  }
  return output;
}

}  // namespace ingot
