#include "sym/interval.h"

#include <algorithm>

#include "base/fail.h"
#include "base/platform/compiler.h"

namespace ingot {
namespace {

bool unbounded(std::int64_t end) { return end == kNoMin || end == kNoMax; }

std::int64_t saturating_add(std::int64_t a, std::int64_t b, std::int64_t infinity) {
  if (a == infinity || b == infinity) return infinity;
  std::int64_t sum = 0;
  if (platform::add_overflows(a, b, sum)) return a < 0 ? kNoMin : kNoMax;
  return sum;
}

std::int64_t saturating_multiply(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  std::int64_t result = 0;
  if (unbounded(a) || unbounded(b) || platform::multiply_overflows(a, b, result)) {
    return (a < 0) == (b < 0) ? kNoMax : kNoMin;
  }
  return result;
}

[[noreturn]] void overflow(std::int64_t a, char operation, std::int64_t b) {
  fail(ErrorCode::invalid_model, "a size or index does not fit in 64 bits: {} {} {}", a, operation, b);
}

}  // namespace

std::int64_t floor_divide(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::int64_t floor_modulo(std::int64_t a, std::int64_t b) {
  if (b == 0 || b == -1) return 0;
  const std::int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (platform::add_overflows(a, b, sum)) overflow(a, '+', b);
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (platform::multiply_overflows(a, b, result)) overflow(a, '*', b);
  return result;
}

std::int64_t apply(Atom::Kind kind, std::int64_t a, std::int64_t b) {
  switch (kind) {
    case Atom::Kind::divide:
      return floor_divide(a, b);
    case Atom::Kind::modulo:
      return floor_modulo(a, b);
    case Atom::Kind::min:
      return std::min(a, b);
    case Atom::Kind::max:
      return std::max(a, b);
    case Atom::Kind::nonnegative:
      return a >= 0 ? 1 : 0;
    default:
      return a == 0 ? 1 : 0;
  }
}

Interval operator+(Interval a, Interval b) {
  return {saturating_add(a.min, b.min, kNoMin), saturating_add(a.max, b.max, kNoMax)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax({saturating_multiply(a.min, b.min), saturating_multiply(a.min, b.max),
                                        saturating_multiply(a.max, b.min), saturating_multiply(a.max, b.max)});
  return {low, high};
}

Interval operator/(Interval a, Interval b) {
  if (b.min < 0) return a * Interval{-1, 1};
  const auto divide = [](std::int64_t end, std::int64_t by, std::int64_t infinity) {
    return end == infinity ? end : floor_divide(end, std::max<std::int64_t>(by, 1));
  };
  const Interval result{divide(a.min, a.min < 0 ? b.min : b.max, kNoMin),
                        divide(a.max, a.max < 0 ? b.max : b.min, kNoMax)};
  return b.min == 0 ? result * Interval{0, 1} : result;
}

Interval operator%(Interval a, Interval b) {
  Interval result = Interval{std::min<std::int64_t>(b.min, -1), std::max<std::int64_t>(b.max, 1)} + Interval{1, -1};
  if (a.min >= 0 && b.min >= 0) result.max = std::min(result.max, a.max);
  return result;
}

}  // namespace ingot
