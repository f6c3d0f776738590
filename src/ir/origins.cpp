#include "ir/origins.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace ingot {

void merge_origins(std::vector<std::string>& origins, const std::vector<std::string>& more) {
  constexpr std::size_t kMaxOrigins = 64;  // Keeps the work linear when thousands of nodes collapse into one.
  for (const std::string& origin : more) {
    if (origins.size() >= kMaxOrigins) return;
    if (std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
}

bool stands_for_any(const Node& node, std::span<const std::string> names) {
  return std::ranges::any_of(node.origins,
                             [&](const std::string& name) { return std::ranges::binary_search(names, name); });
}

std::string summary(std::span<const std::string> origins) {
  constexpr std::size_t kMostOrigins = 6;
  if (origins.empty()) return "an unnamed node";
  const std::size_t shown = std::min(origins.size(), kMostOrigins);
  return fmt::format("'{}'{}", fmt::join(origins.first(shown), "', '"), shown < origins.size() ? " and others" : "");
}

}  // namespace ingot
