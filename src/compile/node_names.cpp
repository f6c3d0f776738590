#include "compile/node_names.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "plan/text.h"

namespace ingot {
namespace {

void collect_names(const Graph& graph, std::set<std::string>& names) {
  for (const Node& node : graph.nodes) {
    names.insert(node.origins.begin(), node.origins.end());
    if (const auto* loop = std::get_if<op::Loop>(&node.op)) collect_names(*loop->body, names);
    if (const auto* branch = std::get_if<op::If>(&node.op)) {
      collect_names(*branch->then_branch, names);
      collect_names(*branch->else_branch, names);
    }
  }
}

bool matches(std::string_view pattern, std::string_view name) {
  const std::size_t first = pattern.find('*'), last = pattern.rfind('*');
  if (first == std::string_view::npos) return pattern == name;
  const std::string_view head = pattern.substr(0, first), tail = pattern.substr(last + 1);
  if (name.size() < head.size() + tail.size() || !name.starts_with(head) || !name.ends_with(tail)) return false;
  name = name.substr(head.size(), name.size() - head.size() - tail.size());
  for (std::size_t star = first; star < last; star = pattern.find('*', star + 1)) {
    const std::string_view part = pattern.substr(star + 1, pattern.find('*', star + 1) - star - 1);
    const std::size_t at = name.find(part);
    if (at == std::string_view::npos) return false;
    name.remove_prefix(at + part.size());
  }
  return true;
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

}  // namespace ingot
