#include "cpu/simd/integer_gemm.h"

#include <atomic>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/integer_gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::Vec<Integers>;

/// Adds the dot product of each pair of words to `sum`.
template <int kPerWord>
HWY_INLINE void add_dots(Words& sum, Words codes, Words weights) {
  if constexpr (kPerWord == 2) {
    const hn::Repartition<std::int16_t, Integers> shorts;
    sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kIntegers, hn::BitCast(shorts, codes), hn::BitCast(shorts, weights)));
  } else {
    // Highway has this only for Ice Lake's whole set, which Cascade Lake and Alder Lake lack.
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(codes.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(codes.raw), "x"(weights.raw));
#endif
  }
}

template <int kPerWord, bool kDepthwise, int kRows>
HWY_NOINLINE void sum_tile(const IntegerProduct& product, std::int64_t row, Prefetch& ahead, float* results) {
  Words sums[2 * kRows];
  const std::uint8_t* rows[kRows];
#pragma GCC unroll 16
  for (int i = 0; i < 2 * kRows; ++i) {
    sums[i] = hn::LoadU(kIntegers, product.first_sums + i % 2 * kLanes);
    rows[i / 2] = product.a + product.rows[row + i / 2];
  }
  const std::int32_t* b = product.b;
  const auto step = [&](std::int64_t at) INGOT_INLINE_LAMBDA {
    const Words left = hn::LoadU(kIntegers, b), right = hn::LoadU(kIntegers, b + kLanes);
    b += kPanel;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      if constexpr (kDepthwise) {
        const hn::Rebind<std::uint8_t, Integers> bytes;
        add_dots<kPerWord>(sums[2 * i], hn::PromoteTo(kIntegers, hn::LoadU(bytes, rows[i] + at)), left);
        add_dots<kPerWord>(sums[2 * i + 1], hn::PromoteTo(kIntegers, hn::LoadU(bytes, rows[i] + at + kLanes)), right);
      } else {
        std::int32_t word = 0;
        hwy::CopyBytes<sizeof(word)>(rows[i] + at, &word);
        add_dots<kPerWord>(sums[2 * i], hn::Set(kIntegers, word), left);
        add_dots<kPerWord>(sums[2 * i + 1], hn::Set(kIntegers, word), right);
      }
    }
  };
  const std::int64_t bytes = product.words * 4, prefetch_step = ahead.step;
  const char* prefetch_at = ahead.at;
  for (const std::int64_t run : product.runs) {
    if constexpr (kDepthwise) {
      step(run);
    } else {
      std::int64_t at = run;
      for (; at + 4 < run + bytes; at += 8) {
        __builtin_prefetch(prefetch_at, 0, 2);
        prefetch_at += prefetch_step;
        step(at), step(at + 4);
      }
      if (at < run + bytes) step(at);
    }
  }
  ahead.at = prefetch_at;
#pragma GCC unroll 16
  for (int i = 0; i < 2 * kRows; ++i) store(results + i * kLanes, hn::ConvertTo(kFloats, sums[i]));
}

template <int kPerWord, bool kDepthwise>
void multiply(const IntegerProduct& product) {
  Prefetch ahead(product.b, product.next_b, 2 * kPanel * sizeof(std::int32_t), std::ssize(product.rows));
  constexpr int kRowsAtOnce = 8 * kTileRows;
  HWY_ALIGN float results[kRowsAtOnce * kPanel];
  for (std::int64_t first = 0; first < std::ssize(product.rows); first += kRowsAtOnce) {
    const std::int64_t count = std::min<std::int64_t>(std::ssize(product.rows) - first, kRowsAtOnce);
    for_each_tile(count, [&](auto rows, std::int64_t row) HWY_ATTR {
      if (product.column % 64 == 0) prefetch_rows(*product.finish, first + row, rows, product.column);
      sum_tile<kPerWord, kDepthwise, rows>(product, first + row, ahead, results + row * kPanel);
    });
    finish_in_passes(*product.finish, results, first, count, product.column);
  }
}

template <int kPerWord>
constexpr IntegerKernels kKernels{kPerWord, multiply<kPerWord, false>, multiply<kPerWord, true>};

}  // namespace

const IntegerKernels* integer_table([[maybe_unused]] bool may_use_vnni) {
#if HWY_TARGET == HWY_AVX3
  if (may_use_vnni && __builtin_cpu_supports("avx512vnni")) return &kKernels<4>;
#elif HWY_TARGET == HWY_AVX2
  if (may_use_vnni && __builtin_cpu_supports("avxvnni")) return &kKernels<4>;
#endif
  return &kKernels<2>;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {
namespace {

std::atomic<bool> is_vnni_allowed = true;

}  // namespace

HWY_EXPORT(integer_table);

const IntegerKernels& integer_kernels() { return *HWY_DYNAMIC_DISPATCH(integer_table)(is_vnni_allowed); }
void allow_vnni(bool allowed) { is_vnni_allowed = allowed; }

}  // namespace ingot::cpu
#endif
