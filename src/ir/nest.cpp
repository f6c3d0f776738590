#include "ir/nest.h"

#include <array>

namespace ingot {

Shape extents_of(std::span<const Expr> axes) {
  Shape extents;
  for (const Expr& axis : axes) extents.push_back(axis.atom()->a);
  return extents;
}

std::string_view name_of(Fn fn) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"cast",   "select",  "add",     "subtract",   "multiply",    "divide",  "remainder",  "power",
       "min",    "max",     "negate",  "abs",        "equal",       "less",    "less_equal", "bit_and",
       "bit_or", "bit_xor", "bit_not", "shift_left", "shift_right", "floor",   "ceil",       "round",
       "sqrt",   "exp",     "expm1",   "log",        "log1p",       "sin",     "cos",        "tan",
       "asin",   "acos",    "atan",    "sinh",       "cosh",        "tanh",    "asinh",      "acosh",
       "atanh",  "erf",     "sigmoid", "gelu",       "gelu_tanh",   "saturate"});
  static_assert(kNames.size() == static_cast<std::size_t>(Fn::saturate) + 1);
  const auto index = static_cast<std::size_t>(fn);
  return index < kNames.size() ? kNames[index] : "an unknown function";
}

}  // namespace ingot
