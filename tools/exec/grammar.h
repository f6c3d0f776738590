// The values that flags take: numbers, lists, shapes and "name:value" pairs.
#pragma once

#include <charconv>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "console.h"
#include "ingot/engine.h"

namespace ingotexec {

/// The "name:value" items of one flag, as typed. They are split once the tensors' names are known.
struct NamedValues {
  std::string flag;
  std::vector<std::string> items;
};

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

/// The types that trtexec has names for.
Choices<ingot::DType> type_names();

/// Splits at each `separator`, except inside single quotes that open an item.
std::vector<std::string> split(std::string_view text, char separator);

/// "1x3x224x224", with ? for a dynamic dimension, or "scalar".
std::string shape_text(const ingot::Extents& shape);

/// Each item's value by the name of its tensor. A name may be in single quotes, and may hold one *, which covers the
/// tensors that no other item names. Fails on a name that is not in `tensors`, and lists those that are.
std::map<std::string, std::string> resolve(const NamedValues& values, std::span<const ingot::TensorInfo> tensors);

/// The values alone, for checks that come before the names are known. Leaves out any whose colons are ambiguous.
std::vector<std::string> unambiguous_values(const NamedValues& values);

/// resolve() for values that are shapes, each checked with check_shape().
std::map<std::string, ingot::Extents> resolve_shapes(const NamedValues& values,
                                                     std::span<const ingot::TensorInfo> inputs);

/// Fails unless `shape`, which came from `source`, has the rank and the fixed dimensions of `input`.
void check_shape(const ingot::TensorInfo& input, const ingot::Extents& shape, std::string_view source);

}  // namespace ingotexec
