#include "common/values.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace ingot_tools {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> items;
  while (true) {
    const std::size_t end = text.find(separator, text.starts_with('\'') ? text.find('\'', 1) : 0);
    items.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return items;
    text.remove_prefix(end + 1);
  }
}

std::string shape_text(const ingot::Extents& shape) {
  std::vector<std::string> extents;
  for (const std::int64_t extent : shape) extents.push_back(extent < 0 ? "?" : std::to_string(extent));
  return shape.empty() ? "scalar" : fmt::to_string(fmt::join(extents, "x"));
}

bool fits(const ingot::Extents& shape, const ingot::Extents& declared) {
  return std::ranges::equal(shape, declared,
                            [](std::int64_t given, std::int64_t taken) { return taken < 0 || taken == given; });
}

}  // namespace ingot_tools
