// The scalar functions of a Nest, by the names in ir/nest.h, and the arithmetic of Exprs.
#pragma once

#include "common.cuh"

template <class T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;

namespace expr {

template <class T>
DEVICE T floor_divide(T a, T b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T>
DEVICE T floor_modulo(T a, T b) {
  return b == 0 ? 0 : a - floor_divide(a, b) * b;
}
// For operands that are known not to be negative, which divide faster.
DEVICE int divide(int a, int b) { return u32(a) / u32(b); }
DEVICE int modulo(int a, int b) { return u32(a) % u32(b); }
DEVICE i64 divide(i64 a, i64 b) { return u64(a) / u64(b); }
DEVICE i64 modulo(i64 a, i64 b) { return u64(a) % u64(b); }

/// Clamps `value` to [0, extent), and reports it if that was needed where it is `used`.
template <class Index, class T>
DEVICE Index as_index(T value, Index extent, bool used, longlong2* fault) {
  if (u64(i64(value)) < u64(extent)) return Index(value);
  if (used) *fault = {i64(value), extent};
  return i64(value) < 0 && !kSame<T, u64> || extent == 0 ? 0 : extent - 1;
}

}  // namespace expr

namespace fn {

template <class To, class From>
DEVICE To cast(From x) {
  // The hardware saturates, but gives NaN the lowest value of a 64-bit type.
  if constexpr (kIsFloat<From> && !kIsFloat<To> && !kSame<To, bool>)
    return x != x ? To(0) : To(x);
  else
    return To(x);
}

// Signed overflow is undefined in C++, so integers go by way of their unsigned twins.
template <class T>
DEVICE auto wrapping(T x) {
  if constexpr (kSame<T, int>)
    return u32(x);
  else if constexpr (kSame<T, i64>)
    return u64(x);
  else
    return x;
}

template <class T>
DEVICE T select(bool condition, T a, T b) {
  return condition ? a : b;
}
template <class T>
DEVICE T add(T a, T b) {
  return wrapping(a) + wrapping(b);
}
template <class T>
DEVICE T subtract(T a, T b) {
  return wrapping(a) - wrapping(b);
}
template <class T>
DEVICE T multiply(T a, T b) {
  return wrapping(a) * wrapping(b);
}
template <class T>
DEVICE T negate(T x) {
  return -wrapping(x);
}
template <class T>
DEVICE bool equal(T a, T b) {
  return a == b;
}
template <class T>
DEVICE bool less(T a, T b) {
  return a < b;
}
template <class T>
DEVICE bool less_equal(T a, T b) {
  return a <= b;
}
template <class T>
DEVICE T bit_and(T a, T b) {
  return a & b;
}
template <class T>
DEVICE T bit_or(T a, T b) {
  return a | b;
}
template <class T>
DEVICE T bit_xor(T a, T b) {
  return a ^ b;
}
template <class T>
DEVICE T bit_not(T x) {
  return ~x;
}
DEVICE bool bit_not(bool x) { return !x; }
template <class T>
DEVICE T shift_left(T a, T b) {
  return wrapping(b) < 8 * sizeof(T) ? wrapping(a) << b : 0;
}
template <class T>
DEVICE T shift_right(T a, T b) {
  return wrapping(b) < 8 * sizeof(T) ? wrapping(a) >> b : 0;
}

template <class T>
DEVICE T abs(T x) {
  if constexpr (kIsFloat<T>)
    return ::fabs(x);
  else
    return x > 0 ? x : negate(x);
}
template <class T>
DEVICE T divide(T a, T b) {
  if constexpr (kIsFloat<T>)
    return a / b;
  else
    return b == 0 ? 0 : b == T(-1) && !kSame<T, u64> ? negate(a) : a / b;
}
template <class T>
DEVICE T remainder(T a, T b) {
  if constexpr (kIsFloat<T>)
    return ::fmod(a, b);
  else
    return b == 0 || b == T(-1) && !kSame<T, u64> ? 0 : a % b;
}
template <class T>
DEVICE T power(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return ::pow(base, exponent);
  } else {
    if (!kSame<T, u64> && i64(exponent) < 0) return base == 1 || base == T(-1) ? (exponent & 1 ? base : 1) : 0;
    T result = 1;
    for (; exponent != 0; exponent >>= 1, base = multiply(base, base)) {
      if (exponent & 1) result = multiply(result, base);
    }
    return result;
  }
}

template <class T>
DEVICE T min(T a, T b) {
  return a < b || a != a ? a : b;
}
template <class T>
DEVICE T max(T a, T b) {
  return a > b || a != a ? a : b;
}
#if __CUDA_ARCH__ >= 800
DEVICE float min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
DEVICE float max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
DEVICE float min(float a, float b) { return a != a || b != b ? a + b : fminf(a, b); }
DEVICE float max(float a, float b) { return a != a || b != b ? a + b : fmaxf(a, b); }
#endif

using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atanh, ::ceil, ::cos, ::cosh, ::erf, ::exp, ::expm1, ::floor, ::log,
    ::log1p, ::sin, ::sinh, ::sqrt, ::tan, ::tanh;

template <class T>
DEVICE T round(T x) {
  return ::rint(x);
}
template <class T>
DEVICE T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}
template <class T>
DEVICE T gelu(T x) {
  return T(0.5) * x * ::erfc(x * T(-0.70710678118654752));
}
template <class T>
DEVICE T gelu_tanh(T x) {
  return x * sigmoid(x * (T(1.5957691216057308) + T(0.071354816272600250) * x * x));
}

}  // namespace fn

/// For results that are about to be rounded to 16 bits, or that come of TF32: these err by no more than that rounding
/// does.
namespace rough {

DEVICE float tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float exp(float x) { return __expf(x); }
DEVICE float divide(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
DEVICE float sigmoid(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(-1.44269504f * x));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(1.f + x));
  return x;
}
DEVICE float gelu_tanh(float x) {
  const float half = 0.5f * x;
  return half + half * tanh(x * (0.79788456f + 0.035677408f * x * x));
}
/// erf(x / sqrt 2) as the tanh of a minimax polynomial, which puts GELU within 3.4e-5. Past 6 both are 1.
DEVICE float gelu(float x) {
  const float half = 0.5f * x, square = fminf(x * x, 36.f);
  return half + half * tanh(x * (0.79747295f + square * (0.037038469f - 0.00035704438f * square)));
}

}  // namespace rough
