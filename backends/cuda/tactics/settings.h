// A family keeps its settings in a struct of integers, whose INGOT_FIELDS bear the family's name and theirs.
#pragma once

#include <cctype>
#include <string>

#include "base/fields.h"

namespace ingot::cuda {

/// As members of a struct in a kernel's source: row_warps becomes `static constexpr int kRowWarps`.
template <class Settings>
std::string print_settings(const Settings& settings) {
  std::string members;
  for_each_field(settings, [&](std::string_view name, auto value) {
    members += "static constexpr int k";
    for (std::size_t i = 0; i < name.size(); ++i) {
      if (name[i] != '_') members += i == 0 || name[i - 1] == '_' ? static_cast<char>(std::toupper(name[i])) : name[i];
    }
    members += " = " + std::to_string(value) + ";\n";
  });
  return members;
}

}  // namespace ingot::cuda
