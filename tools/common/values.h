// The values that flags take, and shapes as users write them.
#pragma once

#include <charconv>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "common/console.h"

namespace ingot_tools {

template <class T>
T parse_number(std::string_view text, T least, T most = std::numeric_limits<T>::max()) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size() && value >= least && value <= most) return value;
  const std::string_view kind = std::is_integral_v<T> ? "a whole number" : "a number";
  if (most == std::numeric_limits<T>::max()) fail("\"{}\" is not {} of at least {}", text, kind, least);
  fail("\"{}\" is not {} from {} to {}", text, kind, least, most);
}

std::string lower_case(std::string_view text);

template <class T>
using Choices = std::vector<std::pair<std::string_view, T>>;

/// Ignores the case of letters.
template <class T>
T parse_choice(std::string_view text, const Choices<T>& choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (lower_case(name) == lower_case(text)) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  fail("\"{}\" is not one of {}", text, names);
}

/// Splits at each `separator`, except inside single quotes that open an item.
std::vector<std::string> split(std::string_view text, char separator);

/// "1x3x224x224", with ? for a dynamic dimension, or "scalar".
std::string shape_text(const ingot::Extents& shape);

/// Whether `shape` has the rank and the fixed dimensions of `declared`.
bool fits(const ingot::Extents& shape, const ingot::Extents& declared);

}  // namespace ingot_tools
