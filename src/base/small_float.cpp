#include "base/small_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"

namespace ingot {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Format {
  int exponent_bits, mantissa_bits, bias;
  std::uint32_t largest;   // The bits of the largest finite value.
  std::uint32_t overflow;  // The bits that anything larger becomes.
  std::uint32_t nan;

  std::uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
  // The "fnuz" types spend the bits of minus zero on their only NaN.
  bool unsigned_zero() const { return overflow == sign(); }
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::f16:
      return {5, 10, 15, 0x7bff, 0x7c00, 0x7e00};
    case DType::bf16:
      return {8, 7, 127, 0x7f7f, 0x7f80, 0x7fc0};
    case DType::f8e4m3:
      return {4, 3, 7, 0x7e, 0x7f, 0x7f};
    case DType::f8e4m3fnuz:
      return {4, 3, 8, 0x7f, 0x80, 0x80};
    case DType::f8e5m2:
      return {5, 2, 15, 0x7b, 0x7c, 0x7e};
    case DType::f8e5m2fnuz:
      return {5, 2, 16, 0x7f, 0x80, 0x80};
    case DType::f4e2m1:
      return {2, 1, 1, 0x7, 0x7, 0x8};  // It has no NaN: ONNX's tests expect minus zero.
    default:
      fail(ErrorCode::internal, "{} is not a small floating-point type", name_of(dtype));
  }
}

// f8e8m0 is a bare exponent: no sign, no zero, and ties round up.
constexpr int kE8m0Bias = 127;
constexpr std::uint32_t kE8m0Nan = 0xff;

std::uint32_t encode_e8m0(double value) {
  if (!(value > 0) || std::isinf(value)) return kE8m0Nan;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  const int biased = exponent - (fraction < 0.75 ? 1 : 0) + kE8m0Bias;
  return biased < 0 ? kE8m0Nan : std::min<std::uint32_t>(biased, kE8m0Nan);
}

}  // namespace

std::uint32_t encode_small_float(double value, DType dtype) {
  if (dtype == DType::f8e8m0) return encode_e8m0(value);
  const Format format = format_of(dtype);
  const std::uint32_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isnan(value)) return sign | format.nan;
  if (std::isinf(value)) return sign | format.overflow;
  const int lowest_exponent = 1 - format.bias;
  const int exponent = value == 0 ? lowest_exponent : std::max(std::ilogb(value), lowest_exponent);
  // The implicit bit, and any carry out of the mantissa, add themselves to the exponent.
  const auto steps =
      static_cast<std::uint32_t>(std::rint(std::ldexp(std::abs(value), format.mantissa_bits - exponent)));
  const std::uint32_t magnitude =
      (static_cast<std::uint32_t>(exponent - lowest_exponent) << format.mantissa_bits) + steps;
  if (magnitude == 0 && format.unsigned_zero()) return 0;
  return sign | (magnitude > format.largest ? format.overflow : magnitude);
}

double decode_small_float(std::uint32_t bits, DType dtype) {
  if (dtype == DType::f8e8m0) return bits == kE8m0Nan ? kNan : std::ldexp(1.0, static_cast<int>(bits) - kE8m0Bias);
  const Format format = format_of(dtype);
  if (format.unsigned_zero() && bits == format.nan) return kNan;
  const double sign = (bits & format.sign()) != 0 ? -1 : 1;
  const std::uint32_t magnitude = bits & (format.sign() - 1);
  if (magnitude > format.largest) {
    const bool infinite = magnitude == format.overflow && magnitude != format.nan;
    return std::copysign(infinite ? std::numeric_limits<double>::infinity() : kNan, sign);
  }
  const int field = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
  const std::uint32_t steps = magnitude - (static_cast<std::uint32_t>(field - 1) << format.mantissa_bits);
  return sign * std::ldexp(steps, field - format.bias - format.mantissa_bits);
}

}  // namespace ingot
