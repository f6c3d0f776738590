// Prints the members of a struct in a kernel's source. Each value stands beside its name, so none can take another's.
#pragma once

#include <initializer_list>
#include <string>

#include "base/fields.h"
#include "sym/expr.h"

namespace ingot::cuda {

template <class T>
using Named = std::initializer_list<std::pair<std::string_view, T>>;

/// Each gives one line of `static constexpr` members.
std::string print_ints(Named<std::int64_t> members);
std::string print_bools(Named<bool> members);
/// A line `static DEVICE Index name(const Arguments& a)` for each.
std::string print_extents(Named<Expr> members);
/// A kernel that passes its Arguments, and one more parameter if that has a type, to the function `body`.
std::string print_kernel(std::string_view name, std::int64_t threads, std::string_view body,
                         std::string_view parameter = {});
std::string indented(std::string_view lines);

/// row_warps becomes kRowWarps.
std::string constant_name(std::string_view field);

/// A line for each field of a family's settings.
template <HasFields Settings>
std::string print_settings(const Settings& settings) {
  std::string members;
  for_each_field(settings,
                 [&](std::string_view name, auto value) { members += print_ints({{constant_name(name), value}}); });
  return members;
}

}  // namespace ingot::cuda
