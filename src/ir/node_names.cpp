#include "ir/node_names.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "ingot/text.h"
#include "ir/origins.h"

namespace ingot {
namespace {

void collect_names(const Graph& graph, std::set<std::string>& names);

void collect_names(const Node& node, std::set<std::string>& names) {
  names.insert(node.origins.begin(), node.origins.end());
  if (const auto* loop = std::get_if<op::Loop>(&node.op)) collect_names(*loop->body, names);
  if (const auto* branch = std::get_if<op::If>(&node.op)) {
    collect_names(*branch->then_branch, names);
    collect_names(*branch->else_branch, names);
  }
}

void collect_names(const Graph& graph, std::set<std::string>& names) {
  for (const Node& node : graph.nodes) collect_names(node, names);
}

}  // namespace

std::vector<std::string> node_names(const Graph& graph) {
  std::set<std::string> names;
  collect_names(graph, names);
  return {names.begin(), names.end()};
}

std::vector<std::string> matching_nodes(const Graph& graph, std::span<const std::string> patterns) {
  std::set<std::string> names, found;
  if (!patterns.empty()) collect_names(graph, names);
  for (const std::string& pattern : patterns) {
    if (pattern.starts_with('!') && !names.contains(pattern)) {
      std::erase_if(found, [&](const std::string& name) { return matches(pattern.substr(1), name); });
      continue;
    }
    const auto is_match = [&](const std::string& name) { return matches(pattern, name); };
    if (std::ranges::none_of(names, is_match)) {
      // Its neighbours in the alphabet share the longest start with it.
      auto nearest = names.lower_bound(pattern);
      std::ranges::advance(nearest, -3, names.begin());
      fail(ErrorCode::invalid_argument, "no node that the model computes is named '{}'. Its nodes include {}", pattern,
           summary(std::vector(nearest, names.end())));
    }
    std::ranges::copy_if(names, std::inserter(found, found.end()), is_match);
  }
  return {found.begin(), found.end()};
}

std::set<std::string> nodes_leading_to(const Graph& graph, const std::set<std::string>& ends) {
  std::set<std::string> found;
  std::vector<bool> is_read(graph.nodes.size());
  for (std::size_t id = graph.nodes.size(); id-- > 0;) {
    std::set<std::string> names;
    collect_names(graph.nodes[id], names);
    const bool is_end = std::ranges::any_of(names, [&](const std::string& name) { return ends.contains(name); });
    if (!is_end && !is_read[id]) continue;
    found.merge(names);
    for (const ValueId input : graph.nodes[id].inputs) is_read[input.node] = true;
  }
  return found;
}

}  // namespace ingot
