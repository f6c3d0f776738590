#include "ir/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/fail.h"

namespace ingot {
namespace {

double apply_real(Fn fn, double x, double y) {
  // clang-format off
  switch (fn) {
    case Fn::add: return x + y;
    case Fn::subtract: return x - y;
    case Fn::multiply: return x * y;
    case Fn::divide: return x / y;
    case Fn::remainder: return std::fmod(x, y);
    case Fn::power: return std::pow(x, y);
    case Fn::min: return std::isnan(x) || x < y ? x : y;
    case Fn::max: return std::isnan(x) || x > y ? x : y;
    case Fn::negate: return -x;
    case Fn::abs: return std::abs(x);
    case Fn::floor: return std::floor(x);
    case Fn::ceil: return std::ceil(x);
    case Fn::round: return std::nearbyint(x);
    case Fn::sqrt: return std::sqrt(x);
    case Fn::exp: return std::exp(x);
    case Fn::expm1: return std::expm1(x);
    case Fn::log: return std::log(x);
    case Fn::log1p: return std::log1p(x);
    case Fn::sin: return std::sin(x);
    case Fn::cos: return std::cos(x);
    case Fn::tan: return std::tan(x);
    case Fn::asin: return std::asin(x);
    case Fn::acos: return std::acos(x);
    case Fn::atan: return std::atan(x);
    case Fn::sinh: return std::sinh(x);
    case Fn::cosh: return std::cosh(x);
    case Fn::tanh: return std::tanh(x);
    case Fn::asinh: return std::asinh(x);
    case Fn::acosh: return std::acosh(x);
    case Fn::atanh: return std::atanh(x);
    case Fn::erf: return std::erf(x);
    case Fn::sigmoid: return 1 / (1 + std::exp(-x));
    case Fn::gelu: return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case Fn::gelu_tanh: return x / (1 + std::exp(-std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    default: fail(ErrorCode::internal, "{} does not take floats", name_of(fn));
  }
  // clang-format on
}

std::uint64_t integer_power(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

/// Works on the bits, so that overflow wraps.
std::uint64_t apply_integer(Fn fn, DType dtype, std::int64_t x, std::int64_t y) {
  const auto a = static_cast<std::uint64_t>(x), b = static_cast<std::uint64_t>(y);
  const bool sign = dtype != DType::u64;
  const bool below = sign ? x < y : a < b;
  // clang-format off
  switch (fn) {
    case Fn::add: return a + b;
    case Fn::subtract: return a - b;
    case Fn::multiply: return a * b;
    case Fn::divide: return b == 0 ? 0 : !sign ? a / b : y == -1 ? -a : x / y;
    case Fn::remainder: return b == 0 ? 0 : !sign ? a % b : y == -1 ? 0 : x % y;
    case Fn::power: return sign && y < 0 && x != 1 && x != -1 ? 0 : integer_power(a, b);
    case Fn::min: return below ? a : b;
    case Fn::max: return below ? b : a;
    case Fn::negate: return -a;
    case Fn::abs: return sign && x < 0 ? -a : a;
    case Fn::equal: return a == b;
    case Fn::less: return below;
    case Fn::less_equal: return below || a == b;
    case Fn::bit_and: return a & b;
    case Fn::bit_or: return a | b;
    case Fn::bit_xor: return a ^ b;
    case Fn::bit_not: return dtype == DType::boolean ? a ^ 1 : ~a;
    case Fn::shift_left: return b < 64 ? a << b : 0;
    case Fn::shift_right: return b >= 64 ? 0 : (compute_type(dtype) == DType::i32 ? a & UINT32_MAX : a) >> b;
    default: fail(ErrorCode::internal, "{} does not take integers", name_of(fn));
  }
  // clang-format on
}

/// Rounds towards zero, which an Expr can say only if the divisor's sign is known.
std::optional<Expr> truncated_quotient(const Expr& a, const Expr& b) {
  if (b.range().max < 0) return truncated_quotient(-a, -b);
  if (!provably(less_equal(0, b))) return std::nullopt;
  return select(less_equal(0, a), a / b, -(-a / b));
}

std::optional<Expr> apply_symbolic(Fn fn, DType from, DType to, std::span<const Expr> args) {
  const Expr &a = args.front(), &b = args.back();
  const bool logical = from == DType::boolean;
  const auto only_if = [](bool possible, const auto& make) { return possible ? std::optional(make()) : std::nullopt; };
  // A large factor belongs to a hash, which means to wrap.
  const auto small = [](const Expr& e) { return e.offset() >= INT32_MIN && e.offset() <= INT32_MAX; };
  // clang-format off
  switch (fn) {
    case Fn::cast: return to == DType::boolean ? negate(equal(a, 0)) : a;
    case Fn::select: return select(a, args[1], b);
    case Fn::add: return only_if(!logical, [&] { return a + b; });
    case Fn::subtract: return only_if(!logical, [&] { return a - b; });
    case Fn::multiply: return only_if(small(a) && small(b), [&] { return a * b; });
    case Fn::divide: return truncated_quotient(a, b);
    case Fn::remainder: return only_if(provably(less_equal(0, min(a, b))), [&] { return a % b; });
    case Fn::power: return only_if(b == 2, [&] { return a * a; });
    case Fn::min: return logical ? both(a, b) : min(a, b);
    case Fn::max: return logical ? either(a, b) : max(a, b);
    case Fn::negate: return only_if(!logical, [&] { return -a; });
    case Fn::abs: return max(a, -a);
    case Fn::equal: return equal(a, b);
    case Fn::less: return less(a, b);
    case Fn::less_equal: return less_equal(a, b);
    case Fn::bit_and: return only_if(logical, [&] { return both(a, b); });
    case Fn::bit_or: return only_if(logical, [&] { return either(a, b); });
    case Fn::bit_xor: return only_if(logical, [&] { return negate(equal(a, b)); });
    case Fn::bit_not: return only_if(logical, [&] { return negate(a); });
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace

bool accepts(Fn fn, DType dtype) {
  switch (traits(fn).takes) {
    case FnTraits::Takes::floats:
      return fn != Fn::saturate && is_float(dtype);
    case FnTraits::Takes::integers:
      return is_integer(dtype);
    case FnTraits::Takes::integers_or_booleans:
      return !is_float(dtype);
    case FnTraits::Takes::anything:
      break;
  }
  return true;
}

DType result_type(Fn fn, std::span<const DType> operands) {
  if (std::ssize(operands) != traits(fn).arity) {
    fail(ErrorCode::invalid_model, "{} takes {} operands, not {}", name_of(fn), traits(fn).arity, operands.size());
  }
  if (fn == Fn::select && operands[0] != DType::boolean) {
    fail(ErrorCode::invalid_model, "a condition must be a boolean, not {}", name_of(operands[0]));
  }
  const DType first = operands[fn == Fn::select ? 1 : 0], last = operands.back();
  if (first != last) {
    fail(ErrorCode::invalid_model, "{} takes operands of one type, not {} and {}", name_of(fn), name_of(first),
         name_of(last));
  }
  if (!accepts(fn, last)) fail(ErrorCode::invalid_model, "{} does not take {}", name_of(fn), name_of(last));
  return is_comparison(fn) ? DType::boolean : last;
}

Number apply(Fn fn, DType from, DType to, std::span<const Number> args) {
  const Number a = args.front(), b = args.back();
  if (fn == Fn::cast) return convert(a, from, to);
  if (fn == Fn::select) return a.integer != 0 ? args[1] : b;
  if (!is_float(from)) {
    return convert({.integer = static_cast<std::int64_t>(apply_integer(fn, from, a.integer, b.integer))}, from, to);
  }
  if (fn == Fn::equal) return {.integer = a.real == b.real};
  if (is_comparison(fn)) return {.integer = fn == Fn::less ? a.real < b.real : a.real <= b.real};
  const Number exact{.real = apply_real(fn, a.real, b.real)};
  return to == DType::f32 ? Number{.real = static_cast<float>(exact.real)} : convert(exact, DType::f64, to);
}

std::optional<Expr> apply(Fn fn, DType from, DType to, std::span<const Expr> args) {
  if (is_float(from) || is_float(to)) return std::nullopt;
  if (std::ranges::all_of(args, [](const Expr& arg) { return arg.constant().has_value(); })) {
    std::array<Number, 3> numbers;
    std::ranges::transform(args, numbers.begin(), [](const Expr& arg) { return Number{.integer = arg.offset()}; });
    return apply(fn, from, to, std::span(numbers).first(args.size())).integer;
  }
  const auto holds_sizes = [](DType dtype) {
    return dtype == DType::i64 || dtype == DType::i32 || dtype == DType::boolean;
  };
  // Each product multiplies the number of terms, so a chain of them must stop somewhere.
  const auto large = [](const Expr& arg) {
    return arg.terms().size() > 16 || (!arg.constant() && arg.terms()[0].factors.size() > 16);
  };
  if (!holds_sizes(from) || !holds_sizes(to) || std::ranges::any_of(args, large)) return std::nullopt;
  try {
    return apply_symbolic(fn, from, to, args);
  } catch (const Error&) {
    return std::nullopt;  // Integers wrap where an Expr overflows.
  }
}

Fn function_of(Reduction reduction) {
  return std::array{Fn::add, Fn::multiply, Fn::min, Fn::max}.at(static_cast<std::size_t>(reduction));
}

Number identity_of(Reduction reduction, DType dtype) {
  if (reduction == Reduction::sum || reduction == Reduction::product) {
    return to_number(reduction == Reduction::sum ? 0 : 1, dtype);
  }
  const bool largest = reduction == Reduction::min;
  if (is_float(dtype)) return {.real = largest ? INFINITY : -INFINITY};
  if (!is_signed(dtype)) return convert({.integer = largest ? -1 : 0}, DType::i64, dtype);
  std::int64_t top = INT64_MAX;
  while (convert({.integer = top}, DType::i64, dtype).integer != top) top /= 2;
  return {.integer = largest ? top : ~top};
}

Number to_number(double value, DType dtype) { return convert({.real = value}, DType::f64, dtype); }
double to_double(Number value, DType dtype) { return convert(value, dtype, DType::f64).real; }

}  // namespace ingot
