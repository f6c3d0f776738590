// What most flags do: store their value in one member of Options.
#pragma once

#include <algorithm>
#include <iterator>
#include <limits>

#include "flags.h"

namespace ingotexec {

inline void append(NamedValues& values, std::string_view list) {
  std::ranges::move(split(list, ','), std::back_inserter(values.items));
}

template <class T = bool>
Action set(T Options::* member, T value = true) {
  return [=](Options& options, std::string_view) { options.*member = value; };
}

inline Action path(Options::Path Options::* member) {
  return [=](Options& options, std::string_view value) { options.*member = value; };
}

template <class T>
Action number(T Options::* member, T least, T most = std::numeric_limits<T>::max()) {
  return [=](Options& options, std::string_view value) { options.*member = parse_number(value, least, most); };
}

template <class T>
Action choice(T Options::* member, const Choices<T>& choices) {
  return [=](Options& options, std::string_view value) { options.*member = parse_choice(value, choices); };
}

inline void always_on(Options&, std::string_view) {}

}  // namespace ingotexec
