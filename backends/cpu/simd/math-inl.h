// FP32 functions of whole vectors, right for every input, NaN and the infinities included.
// Highway includes this file once for each instruction set, hence the unusual guard.
#if defined(INGOT_CPU_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_SIMD_MATH_INL_H
#undef INGOT_CPU_SIMD_MATH_INL_H
#else
#define INGOT_CPU_SIMD_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cstdint>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr Integers kIntegers;
constexpr int kLanes = hn::MaxLanes(kFloats);
/// The columns of one panel of packed weights.
constexpr int kPanel = 2 * kLanes;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(float* to, Vector value) { hn::StoreU(value, kFloats, to); }
/// a * x + y.
HWY_INLINE Vector axpy(float a, Vector x, Vector y) { return hn::MulAdd(splat(a), x, y); }

/// Coefficients start from the constant term.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// These two pass on a NaN in `x`, as x86's own instructions do for their second operand.
HWY_INLINE Vector at_least(Vector x, Vector low) {
  return HWY_TARGET <= HWY_SSE2 ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}
HWY_INLINE Vector at_most(Vector x, Vector high) {
  return HWY_TARGET <= HWY_SSE2 ? hn::Min(high, x) : hn::IfThenElse(hn::Gt(x, high), high, x);
}
HWY_INLINE Vector keep_nan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }
HWY_INLINE Vector without_nan(Vector x) { return hn::IfThenElseZero(hn::Eq(x, x), x); }

/// exp(x - n ln 2), for the n nearest to x / ln 2.
HWY_INLINE Vector exp_of_rest(Vector x, Vector n) {
  const Vector r = axpy(2.12194440e-4f, n, axpy(-0.693359375f, n, x));
  return polynomial(r, 1.f, 1.f, 0.49999994f, 0.16666521f, 0.04166839f, 0.00836871f, 0.00138146f);
}

HWY_INLINE Vector exp(Vector x) {
  x = at_most(at_least(x, splat(-104)), splat(89));
  const auto n = hn::NearestInt(hn::Mul(x, splat(1.44269504f))), half = hn::ShiftRight<1>(n);
  // In two factors, since 2^n itself may be out of range.
  const auto power = [](auto exponent) HWY_ATTR {
    return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(kIntegers, 127))));
  };
  return hn::Mul(hn::Mul(exp_of_rest(x, hn::ConvertTo(kFloats, n)), power(half)), power(hn::Sub(n, half)));
}

/// A faster exp for x <= 0 that gives zero in place of the smallest results.
HWY_INLINE Vector decay(Vector x) {
  x = at_least(x, splat(-88));
  // Adding this rounds to an integer, and leaves it in the low bits as a biased exponent.
  constexpr float kShifter = 0x1.8p23f + 127;
  const Vector shifted = axpy(1.44269504f, x, splat(kShifter));
  const Vector scale = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, shifted)));
  return hn::Mul(scale, exp_of_rest(x, hn::Sub(shifted, splat(kShifter))));
}

HWY_INLINE Vector log(Vector x) {
  const Vector usual = hn::IfThenElse(hn::Eq(x, splat(kInfinity)), x, hn::Log(kFloats, x));
  const Vector other = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::NaN(kFloats));
  return hn::IfThenElse(hn::Gt(x, splat(0)), usual, other);
}

HWY_INLINE Vector tanh(Vector x) { return keep_nan(x, hn::Tanh(kFloats, x)); }

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector e = decay(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), e, splat(1)), hn::Add(e, splat(1)));
}

/// For z >= 0, by a Chebyshev fit with a relative error of 1.2e-7.
HWY_INLINE Vector erfc(Vector z) {
  const Vector t = hn::Div(splat(2), hn::Add(z, splat(2)));
  const Vector fit = polynomial(t, -1.26551223f, 1.00002368f, 0.37409196f, 0.09678418f, -0.18628806f, 0.27886807f,
                                -1.13520398f, 1.48851587f, -0.82215223f, 0.17087277f);
  return hn::Mul(t, decay(hn::NegMulAdd(z, z, fit)));
}

HWY_INLINE Vector erf(Vector x) {
  // Near zero, 1 - erfc would cancel.
  const Vector series =
      polynomial(hn::Mul(x, x), 1.12837917f, -0.37612639f, 0.11283792f, -0.02686617f, 0.00522398f, -0.00085483f);
  const Vector z = hn::Abs(x);
  return hn::IfThenElse(hn::Lt(z, splat(0.5f)), hn::Mul(x, series), hn::CopySign(hn::Sub(splat(1), erfc(z)), x));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = hn::Mul(splat(0.5f), erfc(hn::Mul(hn::Abs(x), splat(0.70710678f))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  return hn::Mul(x, sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), 1.59576912f, 0.07135481f))));
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
