// Every scalar function and conversion, on the values where they are most likely to go wrong.
#include "ir/scalar.h"

#include <cmath>
#include <limits>

#include "harness.h"
#include "ir/saturation.h"

namespace ingot::cpu {
namespace {

using enum DType;
constexpr DType kAllTypes[] = {f32,  u8,     i8,         u16,    i16,        i32, i64, boolean, f16,    f64, u32, u64,
                               bf16, f8e4m3, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, u4,  i4,  f4e2m1,  f8e8m0, u2,  i2};

std::vector<double> awkward_values() {
  std::vector<double> values{std::numeric_limits<double>::quiet_NaN()};
  for (const double magnitude : {0.0,   1e-40,   1e-20,   6e-8, 1e-4,   0.25,   0.49,   0.5,  1.0,  1.00390625, 1.5,
                                 2.0,   2.5,     3.0,     7.0,  31.0,   32.0,   64.0,   80.0, 88.5, 95.0,       255.0,
                                 300.0, 65519.0, 65520.0, 1e6,  0x1p31, 0x1p32, 0x1p63, 3e38, 1e300}) {
    values.insert(values.end(), {magnitude, -magnitude});
  }
  return values;
}

/// Applies `make` to every pair of `values`, or to each one if it takes one.
template <class Make>
testing::AssertionResult matches_on(const std::vector<double>& values, DType from, bool pairs, const Trial& trial,
                                    const Make& make) {
  const Shape shape{std::ssize(values)}, grid{pairs ? shape[0] : 1, shape[0]};
  NestBuilder nest(grid);
  const Scalar result = make(nest, nest.load(0, from, {nest.axes()[1]}), nest.load(0, from, {nest.axes()[0]}));
  nest.store(0, nest.axes(), result);
  const Task task{.nest = nest.finish(), .inputs = {dense(from, shape)}, .outputs = {dense(result.dtype, grid)}};
  Dice dice(1);
  Buffers buffers(task, dice);
  for (int i = 0; i < std::ssize(values); ++i) buffers.set(0, i, to_number(values[i], from));
  return matches_reference(task, buffers, trial);
}

testing::AssertionResult function_matches(Fn fn, DType dtype, const std::vector<double>& values, const Trial& trial) {
  return matches_on(values, dtype, traits(fn).arity > 1, trial, [&](NestBuilder& nest, Scalar a, Scalar b) {
    if (fn == Fn::select) return select(nest.cast(a, boolean), a, b);
    return traits(fn).arity == 1 ? nest.apply(fn, {a}) : nest.apply(fn, {a, b});
  });
}

class Scalars : public EachInstructionSet {};
INSTANTIATE_TEST_SUITE_P(Cpu, Scalars, testing::ValuesIn(Scalars::available()), Scalars::name);

TEST_P(Scalars, EveryFunctionMatchesOnAwkwardValues) {
  for (const DType dtype : {f32, f64, i32, i64, u64, u8, i16, boolean}) {
    for (int number = static_cast<int>(Fn::select); number <= static_cast<int>(Fn::gelu_tanh); ++number) {
      const auto fn = static_cast<Fn>(number);
      if (!accepts(fn, dtype)) continue;
      EXPECT_TRUE(function_matches(fn, dtype, awkward_values(), {.relative = 1e-5, .absolute = 1e-36}));
    }
  }
}

TEST_P(Scalars, ApproximationsAreAccurate) {
  std::vector<double> values;
  for (double x = -12; x < 12; x += 0.0037) values.push_back(x);
  for (const Fn fn : {Fn::exp, Fn::log, Fn::tanh, Fn::erf, Fn::sigmoid, Fn::gelu, Fn::gelu_tanh, Fn::sin, Fn::cos}) {
    EXPECT_TRUE(function_matches(fn, f32, values, {.relative = 5e-7, .absolute = 1e-7}));
  }
}

TEST_P(Scalars, EveryConversionIsExact) {
  for (const DType from : kAllTypes) {
    for (const DType to : kAllTypes) {
      EXPECT_TRUE(matches_on(awkward_values(), from, false, {.relative = 0, .absolute = 0},
                             [&](NestBuilder& nest, Scalar a, Scalar) { return nest.cast(a, to); }));
    }
  }
}

TEST_P(Scalars, SaturationIsExact) {
  for (const DType to : {i8, u8, f8e4m3}) {
    EXPECT_TRUE(matches_on(awkward_values(), f32, false, {.relative = 0, .absolute = 0},
                           [&](NestBuilder&, Scalar a, Scalar) { return saturate(a, to); }));
  }
}

TEST_P(Scalars, EveryFp8ValueAndTieConvertsExactly) {
  std::vector<double> values;
  for (int exponent = -14; exponent <= 4; ++exponent) {
    for (int steps = 32; steps < 64; ++steps) values.push_back(std::ldexp(steps % 3 == 0 ? -steps : steps, exponent));
  }
  EXPECT_TRUE(matches_on(values, f32, false, {.relative = 0, .absolute = 0},
                         [](NestBuilder& nest, Scalar a, Scalar) { return nest.cast(nest.cast(a, f8e4m3), f32); }));
}

TEST_P(Scalars, GuardedLoadsOfEveryTypeGiveZero) {
  for (const DType dtype : kAllTypes) {
    EXPECT_TRUE(matches_on({1, 2, 4, 1}, dtype, false, {}, [&](NestBuilder& nest, Scalar, Scalar) {
      return nest.cast(nest.load(0, dtype, {nest.axes()[1] - 2}, less(1, nest.axes()[1])), f64);
    }));
  }
}

}  // namespace
}  // namespace ingot::cpu
