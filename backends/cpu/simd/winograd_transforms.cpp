#include "cpu/simd/winograd_transforms.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. These points round less than the usual 1 and 2.
constexpr double kA = 2.0 / 3, kB = 1 / kA, kAA = kA * kA, kBB = kB * kB;
// Lagrange's denominators. They scale the outputs and not the weights, which are transformed more often.
constexpr double kScaleA = 1 / (2 * kAA * (kAA - kBB)), kScaleB = 1 / (2 * kBB * (kBB - kAA));

// Each transform works along one axis, reading with `get(index)` and writing with `put(index, value)`.

struct InputTransform {
  static constexpr int kFrom = kWinogradInputs, kTo = kWinogradInputs;
  template <class Get, class Put>
  HWY_INLINE static void apply(const Get& get, const Put& put) {
    const Vector d1 = get(1), d2 = get(2), d3 = get(3), d4 = get(4);
    put(0, axpy(-(kAA + kBB), d2, hn::Add(get(0), d4)));
    const Vector even_a = axpy(-kBB, d2, d4), odd_a = axpy(-kBB, d1, d3);
    put(1, axpy(kA, odd_a, even_a));
    put(2, hn::NegMulAdd(splat(kA), odd_a, even_a));
    const Vector even_b = axpy(-kAA, d2, d4), odd_b = axpy(-kAA, d1, d3);
    put(3, axpy(kB, odd_b, even_b));
    put(4, hn::NegMulAdd(splat(kB), odd_b, even_b));
    put(5, axpy(-(kAA + kBB), d3, hn::Add(d1, get(5))));
  }
};

struct WeightTransform {
  static constexpr int kFrom = 3, kTo = kWinogradInputs;
  template <class Get, class Put>
  HWY_INLINE static void apply(const Get& get, const Put& put) {
    const Vector g0 = get(0), g1 = get(1), g2 = get(2);
    const Vector even_a = axpy(kAA, g2, g0), even_b = axpy(kBB, g2, g0);
    put(0, g0);
    put(1, axpy(kA, g1, even_a));
    put(2, hn::NegMulAdd(splat(kA), g1, even_a));
    put(3, axpy(kB, g1, even_b));
    put(4, hn::NegMulAdd(splat(kB), g1, even_b));
    put(5, g2);
  }
};

struct OutputTransform {
  static constexpr int kFrom = kWinogradInputs, kTo = kWinogradOutputs;
  template <class Get, class Put>
  HWY_INLINE static void apply(const Get& get, const Put& put) {
    const Vector m1 = get(1), m2 = get(2), m3 = get(3), m4 = get(4);
    const Vector even_a = hn::Add(m1, m2), odd_a = hn::Sub(m1, m2), even_b = hn::Add(m3, m4), odd_b = hn::Sub(m3, m4);
    put(0, axpy(kScaleA, even_a, axpy(kScaleB, even_b, get(0))));
    put(1, axpy(kScaleA * kA, odd_a, hn::Mul(splat(kScaleB * kB), odd_b)));
    put(2, axpy(kScaleA * kAA, even_a, hn::Mul(splat(kScaleB * kBB), even_b)));
    put(3, axpy(kScaleA * kAA * kA, odd_a, axpy(kScaleB * kBB * kB, odd_b, get(5))));
  }
};

/// Along both axes, reading with `get(y, x)` and writing with `put(y, x, value)`.
template <class Transform, class Get, class Put>
HWY_INLINE void transform(const Get& get, const Put& put) {
  Vector middle[Transform::kTo][Transform::kFrom];
#pragma GCC unroll 6
  for (int x = 0; x < Transform::kFrom; ++x) {
    Transform::apply([&](int y) HWY_ATTR { return get(y, x); }, [&](int y, Vector v) HWY_ATTR { middle[y][x] = v; });
  }
#pragma GCC unroll 6
  for (int y = 0; y < Transform::kTo; ++y) {
    Transform::apply([&](int x) HWY_ATTR { return middle[y][x]; }, [&](int x, Vector v) HWY_ATTR { put(y, x, v); });
  }
}

/// Writes the planes in order, which needs one pointer instead of 36.
struct PlaneWriter {
  mutable float* at;
  std::int64_t plane;
  HWY_INLINE void operator()(int /*y*/, int /*x*/, Vector value) const {
    store(at, value);
    at += plane;
  }
};

HWY_FLATTEN void input(const float* const* pixels, std::int64_t first, std::int64_t channels, float* out,
                       std::int64_t plane) {
  for (std::int64_t c = 0; c < channels; c += kLanes) {
    transform<InputTransform>([=](int y, int x) HWY_ATTR { return load(pixels[y * kWinogradInputs + x] + first + c); },
                              PlaneWriter{out + c, plane});
  }
}

HWY_FLATTEN void weights(const float* weights, std::int64_t channels, float* out, std::int64_t plane) {
  for (std::int64_t i = 0; i < channels * kPanel; i += kLanes) {
    const float* taps = weights + i / kPanel * 9 * kPanel + i % kPanel;
    transform<WeightTransform>([=](int y, int x) HWY_ATTR { return load(taps + (y * 3 + x) * kPanel); },
                               PlaneWriter{out + i, plane});
  }
}

HWY_FLATTEN void output(const float* sums, std::int64_t plane, int height, int width, float* out) {
  for (int c = 0; c < kPanel; c += kLanes) {
    transform<OutputTransform>([=](int y, int x)
                                   HWY_ATTR { return load(sums + (y * kWinogradInputs + x) * plane + c); },
                               [=](int y, int x, Vector value) HWY_ATTR {
                                 if (y < height && x < width) store(out + (y * width + x) * kPanel + c, value);
                               });
  }
}

}  // namespace

const WinogradTransforms* winograd_table() {
  static constexpr WinogradTransforms kTable{input, weights, output};
  return &kTable;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(winograd_table);

const WinogradTransforms& winograd_transforms() { return *HWY_DYNAMIC_DISPATCH(winograd_table)(); }

}  // namespace ingot::cpu
#endif
