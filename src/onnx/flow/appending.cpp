#include "onnx/flow/appending.h"

#include <algorithm>

namespace ingot::importer {
namespace {

/// Follows a value back through Concats and Ifs.
class Chain {
 public:
  Chain(const Graph& graph, std::vector<ValueId> others, std::optional<int>& axis)
      : graph_(graph), others_(std::move(others)), axis_(axis) {}

  bool joins(ValueId before, ValueId after) {
    links_.insert(before);
    for (std::optional link = after; link != before;) {
      links_.insert(*link);
      link = source_of(*link);
      if (!link) return false;
    }
    return !is_read(before);
  }

 private:
  std::optional<ValueId> source_of(ValueId link) {
    const Node& node = graph_.producer(link);
    int slot = 0;
    if (const auto* concat = std::get_if<op::Concat>(&node.op)) {
      if (axis_.value_or(concat->axis) != concat->axis) return std::nullopt;
      axis_ = concat->axis;
    } else if (const auto* choice = std::get_if<op::If>(&node.op)) {
      const auto passes = [&](const Graph& branch) {
        std::vector<ValueId> rest;
        for (const Port& port : branch.outputs) rest.push_back(port.value);
        rest.erase(rest.begin() + link.result);
        return Chain(branch, rest, axis_).joins(branch.inputs[slot - 1].value, branch.outputs[link.result].value);
      };
      for (slot = 1; slot < std::ssize(node.inputs) && !(passes(*choice->then_branch) && passes(*choice->else_branch));)
        ++slot;
      if (slot == std::ssize(node.inputs)) return std::nullopt;
    } else {
      return std::nullopt;
    }
    steps_.insert(link.node);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (i != slot) others_.push_back(node.inputs[i]);
    }
    return node.inputs[slot];
  }

  /// The symbols that stand for a link's length. Until the axis is known, that is any of its own.
  std::set<int> lengths(ValueId before) const {
    std::set<int> ids;
    for (const ValueId link : links_) {
      const Shape& shape = graph_.type(link).shape;
      if (link != before && !is<op::If>(graph_.producer(link).op)) continue;
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (axis == axis_.value_or(axis) && shape[axis].atom()) ids.insert(shape[axis].atom()->id);
      }
    }
    return ids;
  }

  bool is_read(ValueId before) {
    const std::set<int> ids = lengths(before);
    const auto uses_length = [&](const Node& node) {
      return std::ranges::any_of(symbols_of(node), [&](int id) { return ids.contains(id); });
    };
    for (const Check& check : graph_.checks) {
      if (uses_length({op::Dims{{check.condition}}})) return true;
    }
    std::vector<bool> live(graph_.nodes.size());
    const auto need = [&](ValueId value) {
      live[value.node] = true;
      return links_.contains(value);
    };
    if (std::ranges::any_of(others_, need)) return true;
    for (int id = static_cast<int>(live.size()) - 1; id >= 0; --id) {
      const Node& node = graph_.nodes[id];
      if (steps_.contains(id) || (!live[id] && !is<op::BindDims>(node.op))) continue;
      if (uses_length(node) || std::ranges::any_of(node.inputs, need)) return true;
    }
    return false;
  }

  const Graph& graph_;
  std::vector<ValueId> others_;
  std::optional<int>& axis_;
  std::set<ValueId> links_;
  std::set<int> steps_;  ///< The nodes between the links.
};

}  // namespace

std::optional<int> appended_axis(const Graph& graph, ValueId before, ValueId after, std::vector<ValueId> others) {
  std::optional<int> axis;
  return Chain(graph, std::move(others), axis).joins(before, after) ? axis : std::nullopt;
}

}  // namespace ingot::importer
