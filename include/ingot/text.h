// How Ingot reads text, for programs that want to read it the same way.
#pragma once

#include <algorithm>
#include <string_view>

namespace ingot {

inline std::string_view trimmed(std::string_view text, std::string_view padding = " \t") {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

/// Each * in the pattern stands for any text.
inline bool matches(std::string_view pattern, std::string_view name) {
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

}  // namespace ingot
