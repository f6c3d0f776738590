#include "cpu/simd/word_gemm.h"

#include <atomic>
#include <optional>

#include "base/platform/compiler.h"
#include "base/platform/platform.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/word_gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/pass-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::Vec<Integers>;

constexpr int kDotOffset = HWY_ARCH_ARM_A64 ? 128 : 0;

/// Adds the dot product of each pair of words to `sum`.
template <int kPerWord>
HWY_INLINE void add_dots(Words& sum, Words codes, Words weights) {
  if constexpr (kPerWord == 1) {
    const Vector result =
        hn::MulAdd(hn::BitCast(kFloats, codes), hn::BitCast(kFloats, weights), hn::BitCast(kFloats, sum));
    sum = hn::BitCast(kIntegers, result);
  } else if constexpr (kPerWord == 2) {
    const hn::Repartition<std::int16_t, Integers> shorts;
    sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kIntegers, hn::BitCast(shorts, codes), hn::BitCast(shorts, weights)));
  } else {
    // Highway has this only for Ice Lake's whole set, which Cascade Lake and Alder Lake lack.
#if !HWY_COMPILER_GCC
#elif HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(codes.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(codes.raw), "x"(weights.raw));
#elif HWY_ARCH_ARM_A64
    // Nor for an Orin's. It takes two signed operands, so kDotOffset is taken from each code.
    const Words offset_codes =
        hn::Xor(codes, hn::BitCast(kIntegers, hn::Set(hn::Repartition<std::uint8_t, Integers>(), kDotOffset)));
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(offset_codes.raw), "w"(weights.raw));
#endif
  }
}

template <int kPerWord, bool kDepthwise, int kRows>
HWY_INLINE void sum_tile(const WordProduct& product, std::int64_t row, Prefetch& ahead, Tile<kRows>& tile) {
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
        platform::prefetch<platform::Cache::second>(prefetch_at);
        prefetch_at += prefetch_step;
        step(at);
        step(at + 4);
      }
      if (at < run + bytes) step(at);
    }
  }
  ahead.at = prefetch_at;
#pragma GCC unroll 16
  for (int i = 0; i < 2 * kRows; ++i)
    tile.values[i] = kPerWord == 1 ? hn::BitCast(kFloats, sums[i]) : hn::ConvertTo(kFloats, sums[i]);
}

/// Multiplies the first `rows`, in whole tiles, and finishes them while they are still in registers.
template <int kPerWord, bool kDepthwise>
HWY_NOINLINE void multiply_and_finish(const WordProduct& product, std::int64_t rows, std::span<const Pass> passes,
                                      Prefetch& ahead) {
  const Columns columns(*product.finish, product.column);
  for (std::int64_t row = 0; row < rows; row += kTileRows) {
    Tile<kTileRows> tile;
    sum_tile<kPerWord, kDepthwise>(product, row, ahead, tile);
    for (const Pass& pass : passes) apply<true>(pass, tile, row, columns);
    write(product.finish->destination, tile, row, columns);
  }
}

template <int kPerWord, bool kDepthwise, int kRows>
HWY_NOINLINE void multiply_into(float* sums, const WordProduct& product, std::int64_t row, Prefetch& ahead) {
  Tile<kRows> tile;
  sum_tile<kPerWord, kDepthwise>(product, row, ahead, tile);
  tile.write(sums);
}

/// Fills some of `passes` with the whole of a Finish, and returns those. Nothing if it is not so simple.
std::optional<std::span<const Pass>> as_passes(const WordProduct& product, std::span<Pass> passes) {
  const Columns columns(*product.finish, product.column);
  std::size_t count = 0;
  for (int index = 0; index < product.finish->count; ++count) {
    if (count == passes.size()) return std::nullopt;
    index = absorb(passes[count], *product.finish, index, columns);
    if (!passes[count].reads_whole_rows(columns)) return std::nullopt;
  }
  return passes.first(count);
}

template <int kPerWord, bool kDepthwise>
void multiply(const WordProduct& product) {
  const std::int64_t rows = std::ssize(product.rows);
  Prefetch ahead(product.b, product.next_b, 2 * kPanel * sizeof(std::int32_t), rows);
  std::int64_t first = 0;
  Pass storage[4];
  if (const auto passes = rows >= kTileRows ? as_passes(product, storage) : std::nullopt) {
    // A very short last tile is left a whole one to share rows with.
    const std::int64_t left = rows % kTileRows;
    first = rows - left - (left > 0 && left < kTileRows / 2 ? kTileRows : 0);
    multiply_and_finish<kPerWord, kDepthwise>(product, first, *passes, ahead);
  }
  constexpr int kRowsAtOnce = 8 * kTileRows;
  HWY_ALIGN float sums[kRowsAtOnce * kPanel];
  for (; first < rows; first += kRowsAtOnce) {
    const std::int64_t count = std::min<std::int64_t>(rows - first, kRowsAtOnce);
    for_each_tile(count, [&](auto size, std::int64_t row) HWY_ATTR {
      multiply_into<kPerWord, kDepthwise, size>(sums + row * kPanel, product, first + row, ahead);
    });
    finish_in_passes(*product.finish, sums, first, count, product.column);
  }
}

template <int kPerWord>
constexpr WordKernels kKernels{kPerWord, multiply<kPerWord, false>, multiply<kPerWord, true>,
                               kPerWord == 4 ? kDotOffset : 0};

}  // namespace

const WordKernels* word_table(bool of_floats, [[maybe_unused]] bool may_use_vnni) {
  static constexpr WordKernels kFloatKernels{1, multiply<1, false>, nullptr};
  if (of_floats) return &kFloatKernels;
#if !HWY_COMPILER_GCC  // MSVC has no inline assembly.
#elif HWY_TARGET == HWY_AVX3
  if (may_use_vnni && __builtin_cpu_supports("avx512vnni")) return &kKernels<4>;
#elif HWY_TARGET == HWY_AVX2
  if (may_use_vnni && __builtin_cpu_supports("avxvnni")) return &kKernels<4>;
#elif HWY_ARCH_ARM_A64
  if (may_use_vnni && platform::has_arm_dot_products()) return &kKernels<4>;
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

HWY_EXPORT(word_table);

const WordKernels& word_kernels(bool of_floats) {
  return *HWY_DYNAMIC_DISPATCH(word_table)(of_floats, is_vnni_allowed);
}
void allow_vnni(bool allowed) { is_vnni_allowed = allowed; }

}  // namespace ingot::cpu
#endif
