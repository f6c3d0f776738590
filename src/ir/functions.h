// The scalar functions, and what the compiler knows of each. ir/scalar.h defines their values.
#pragma once

#include <cstdint>
#include <string_view>

namespace ingot {

/// Scalar functions. Operands share one type, which is also the result's, except where a comment says otherwise.
/// Engine files store these numbers: add only at the end.
enum class Fn : std::uint8_t {
  cast,    ///< To the result's type, as convert() defines it.
  select,  ///< (boolean, if true, if false)
  // Any number. Integers wrap. Integer division truncates, and by zero gives zero. min and max pass NaN on.
  add,
  subtract,
  multiply,
  divide,
  remainder,  ///< Takes the sign of the dividend, as in C. By integer zero it gives zero.
  power,
  min,
  max,
  negate,
  abs,
  // These give booleans.
  equal,
  less,
  less_equal,
  // Integers, and the first four booleans too. Shifts are logical; by 64 bits or more they give zero.
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  shift_left,
  shift_right,
  // Floats.
  floor,
  ceil,
  round,  ///< Halves go to even.
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  sigmoid,
  gelu,
  gelu_tanh,
  /// From f32 to the nearest value of the result's type, which is_quantised(). Only a Map has it: a Nest spells it out.
  saturate,
};

struct FnTraits {
  enum class Takes : std::uint8_t { anything, integers_or_booleans, integers, floats };
  std::string_view name;
  int arity = 1;
  Takes takes = Takes::anything;
  bool is_exact = false;   ///< It never rounds a float.
  bool is_costly = false;  ///< It takes many instructions, so is not worth computing twice.
};

/// False for a number in a damaged file.
bool is_known(Fn fn);
const FnTraits& traits(Fn fn);
inline std::string_view name_of(Fn fn) { return is_known(fn) ? traits(fn).name : "an unknown function"; }

inline bool is_comparison(Fn fn) { return fn == Fn::equal || fn == Fn::less || fn == Fn::less_equal; }
inline bool is_arithmetic(Fn fn) {
  return fn == Fn::add || fn == Fn::subtract || fn == Fn::multiply || fn == Fn::divide;
}

}  // namespace ingot
