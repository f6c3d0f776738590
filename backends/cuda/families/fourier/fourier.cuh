// Stockham's FFT, which takes a length apart one factor at a time and needs no reordering. A known length that fits in
// shared memory is one kernel. Any other takes a launch for each factor.
#pragma once

#include "common.cuh"

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T real, imaginary;
  DEVICE Complex operator+(Complex z) const { return {real + z.real, imaginary + z.imaginary}; }
  DEVICE Complex operator-(Complex z) const { return {real - z.real, imaginary - z.imaginary}; }
  DEVICE Complex operator*(Complex z) const {
    return {real * z.real - imaginary * z.imaginary, real * z.imaginary + imaginary * z.real};
  }
  DEVICE Complex conjugate() const { return {real, -imaginary}; }
};

/// As in fourier.cpp. Null stands for the task's own operand.
struct FourierPass {
  void *from, *to;
  i64 radix, done;  ///< The second is the product of the earlier passes' radices.
};

template <class P>
class Fourier {
  using Real = typename P::Real;
  using Z = Complex<Real>;

 public:
  static DEVICE void one_pass(const Arguments& a, const FourierPass& pass) {
    release_next_kernel();
    wait_for_previous_kernel();
    const Index length = P::length(a), count = pass.to ? length : P::frequencies(a);
    const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x, row = thread / count, index = thread % count;
    if (row >= P::rows(a)) return;
    const Z value = element<Index>(
        length, pass.radix, pass.done, index,
        [&](Index i) {
          return pass.from ? static_cast<const Z*>(pass.from)[row * length + i] : load(a, row * length + i);
        },
        [&](Index turn) { return root(turn, length); });
    pass.to ? void(static_cast<Z*>(pass.to)[thread] = value) : store(a, thread, value);
  }

  /// Real rows of an even length are transformed as half as many complex numbers, and then taken apart.
  template <int... kRadices>
  static DEVICE void on_chip(const Arguments& a) {
    constexpr int kLength = (kRadices * ...), kPoints = P::kRows * kLength;
    extern __shared__ __align__(16) u8 shared[];
    Z *const roots = reinterpret_cast<Z*>(shared), *from = roots + kLength, *to = from + kPoints;
    release_next_kernel();
    for (int i = threadIdx.x; i < kLength; i += P::kThreads) roots[i] = root(i, kLength);
    wait_for_previous_kernel();
    for (Index first = Index(blockIdx.x) * P::kRows; first < P::rows(a); first += Index(gridDim.x) * P::kRows) {
      const int rows = min(Index(P::kRows), P::rows(a) - first);
      __syncthreads();
#pragma unroll 4
      for (int i = threadIdx.x; i < rows * kLength; i += P::kThreads) {
        from[i] = P::kIsHalved ? reinterpret_cast<const Z*>(a.in0)[first * kLength + i] : load(a, first * kLength + i);
      }
      __syncthreads();
      passes<kLength, 1, kRadices...>(from, to, roots, rows);
      const u32 count = P::frequencies(a);
      for (u32 i = threadIdx.x; i < rows * count; i += P::kThreads) {
        const Z* const row = from + i / count * kLength;
        const u32 k = i % count;
        Z value = row[k % kLength];
        if constexpr (P::kIsHalved) {
          const Z mirror = row[(2 * kLength - k) % kLength].conjugate();
          value = (value + mirror + (value - mirror) * Z{0, -1} * root(k, 2 * kLength)) * Z{0.5, 0};
        }
        store(a, first * count + i, value);
      }
    }
  }

 private:
  static DEVICE Z root(Index turn, Index length) {
    Z z;
    const Real angle = Real(P::kIsInverse ? 2 : -2) * Real(2 * turn > length ? turn - length : turn) / Real(length);
    if constexpr (kSame<Real, float>) sincospif(angle, &z.imaginary, &z.real);
    if constexpr (kSame<Real, double>) sincospi(angle, &z.imaginary, &z.real);
    return z;
  }

  static DEVICE Z load(const Arguments& a, Index at) {
    return P::kReadsPairs ? reinterpret_cast<const Z*>(a.in0)[at] : Z{a.in0[at], 0};
  }
  static DEVICE void store(const Arguments& a, Index at, Z value) {
    if (P::kIsInverse) value = {value.real / P::length(a), value.imaginary / P::length(a)};
    P::kWritesPairs ? void(reinterpret_cast<Z*>(a.out0)[at] = value) : void(a.out0[at] = value.real);
  }

  /// One element of a pass's result, for any radix.
  template <class Int>
  static DEVICE Z element(Int length, Int radix, Int done, Int index, auto input, auto root_of) {
    const Int span = done * radix, first = index / span * done + index % done, step = index % span * (length / span);
    Z sum = input(first);
#pragma unroll 4
    for (Int i = 1, turn = step; i < radix; ++i, turn += turn + step < length ? step : step - length) {
      sum = sum + input(first + i * (length / radix)) * root_of(turn);
    }
    return sum;
  }

  template <int kLength, int kDone, int kRadix, int... kRest>
  static DEVICE void passes(Z*& from, Z*& to, const Z* roots, int rows) {
    if constexpr (kRadix == 4) {
      for (u32 i = threadIdx.x; i < rows * kLength / 4; i += P::kThreads) {
        const u32 row = i / (kLength / 4) * kLength, j = i % (kLength / 4), k = j % kDone;
        const Z once = kDone == 1 ? Z{1, 0} : roots[k * (kLength / kDone / 4)], twice = once * once;
        const Z* const x = from + row + j;
        const Z x0 = x[0], x1 = x[kLength / 4] * once, x2 = x[kLength / 2] * twice,
                x3 = x[kLength / 4 * 3] * (once * twice);
        const Z odd = x1 - x3, turned = P::kIsInverse ? Z{-odd.imaginary, odd.real} : Z{odd.imaginary, -odd.real};
        Z* const y = to + row + 4 * (j - k) + k;
        y[0] = x0 + x2 + (x1 + x3), y[kDone] = x0 - x2 + turned, y[2 * kDone] = x0 + x2 - (x1 + x3),
        y[3 * kDone] = x0 - x2 - turned;
      }
    } else {
      for (u32 i = threadIdx.x; i < rows * kLength; i += P::kThreads) {
        to[i] = element<u32>(
            kLength, kRadix, kDone, i % kLength, [&](u32 j) { return from[i / kLength * kLength + j]; },
            [&](u32 turn) { return roots[turn]; });
      }
    }
    Z* const result = to;
    to = from, from = result;
    __syncthreads();
    if constexpr (sizeof...(kRest) > 0) passes<kLength, kDone * kRadix, kRest...>(from, to, roots, rows);
  }
};
