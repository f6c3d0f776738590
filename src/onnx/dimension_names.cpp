#include "onnx/dimension_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace ingot::importer {
namespace {

using NamedAxes = std::set<std::pair<std::string_view, std::int64_t>>;

/// The axes that a node appends to, as a decoder does to its own cache and not to its encoder's.
void find_appended(const onnx::GraphProto& graph, NamedAxes& axes) {
  static const std::map<std::string_view, int> first_caches{
      {"Attention", 4}, {"GroupQueryAttention", 3}, {"MultiHeadAttention", 6}};
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      find_appended(attribute.g(), axes);
      if (node.op_type() != "Concat" || attribute.name() != "axis") continue;
      for (const std::string& input : node.input()) axes.emplace(input, attribute.i());
    }
    const auto first = first_caches.find(node.op_type());
    if (first == first_caches.end()) continue;
    for (int i = first->second; i < std::min(first->second + 2, node.input_size()); ++i)
      axes.emplace(node.input(i), -2);
  }
}

std::string sizes_in(std::span<const Profile> profiles, const std::string& input, std::size_t axis) {
  std::string sizes;
  for (const Profile& profile : profiles) {
    if (!profile.contains(input)) continue;
    const auto& [min, opt, max] = profile.at(input);
    if (axis < std::min({min.size(), opt.size(), max.size()}))
      sizes += fmt::format(" {} {} {}", min[axis], opt[axis], max[axis]);
  }
  return sizes;
}

}  // namespace

std::set<std::string> tie_dimensions(std::span<DeclaredInput> inputs, const onnx::GraphProto& graph,
                                     std::span<const Profile> profiles) {
  static constexpr std::array kPlaceholders{"", "?", "*", "-1", "None", "none", "unk", "unknown", "dynamic"};
  NamedAxes appended;
  find_appended(graph, appended);
  std::map<std::string, std::string> first_sizes;
  std::set<std::string> seen, shared;
  for (auto& [info, names, is_sequence] : inputs) {
    const auto rank = std::ssize(names);
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      std::string& name = names[axis];
      if (std::ranges::count(kPlaceholders, name) > 0) continue;
      if (axis > 0 && rank > 2 && (appended.contains({info.name, axis}) || appended.contains({info.name, axis - rank})))
        name += " so far";
      const std::string sizes = sizes_in(profiles, info.name, axis);
      if (axis > 0 && !sizes.empty() && first_sizes.emplace(name, sizes).first->second != sizes) name += sizes;
      if (seen.contains(name)) shared.insert(name);
    }
    seen.insert(names.begin(), names.end());
  }
  return shared;
}

}  // namespace ingot::importer
