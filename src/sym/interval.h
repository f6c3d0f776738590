// Arithmetic on plain integers, and on intervals, where it saturates and an unbounded end stays unbounded.
#pragma once

#include "sym/expr.h"

namespace ingot {

inline constexpr std::int64_t kNoMin = std::numeric_limits<std::int64_t>::min();
inline constexpr std::int64_t kNoMax = std::numeric_limits<std::int64_t>::max();

/// These floor, and give zero for a divisor of zero.
std::int64_t floor_divide(std::int64_t a, std::int64_t b);
std::int64_t floor_modulo(std::int64_t a, std::int64_t b);
/// These throw on overflow.
std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);
/// The value of an atom that is not a symbol or variable, given those of its operands.
std::int64_t apply(Atom::Kind kind, std::int64_t a, std::int64_t b);

Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
Interval operator/(Interval a, Interval b);
Interval operator%(Interval a, Interval b);

}  // namespace ingot
