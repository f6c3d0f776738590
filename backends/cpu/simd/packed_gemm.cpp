#include "cpu/simd/packed_gemm.h"

#include "base/platform/compiler.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/packed_gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;

template <int kBits>
HWY_INLINE Vector code_at(hn::Vec<Words> words, int shift) {
  const auto masked = hn::And(words, hn::Set(Words(), ((1U << kBits) - 1) << shift));
  return hn::ConvertTo(kFloats, hn::BitCast(kIntegers, masked));
}

HWY_INLINE Vector zeros_of(const PackedBlocks& blocks, const float* scales) {
  return blocks.has_zeros ? load(scales + kPanel) : splat(blocks.zero);
}

template <int kBits>
void expand_blocks(const PackedBlocks& blocks, float* weights) {
  for (std::int64_t word = 0; word < blocks.count * blocks.words_in_each; ++word, weights += 32 / kBits * kPanel) {
    const float* parameters = blocks.parameters + word / blocks.words_in_each * (blocks.has_zeros ? 2 : 1) * kPanel;
    for (const int lane : {0, kLanes}) {
      const Vector scale = load(parameters + lane), zero = zeros_of(blocks, parameters + lane);
      auto words = hn::LoadU(Words(), blocks.words + word * kPanel + lane);
#pragma GCC unroll 16
      for (int k = 0; k < 32 / kBits; ++k, words = hn::ShiftRight<kBits>(words)) {
        store(weights + k * kPanel + lane, hn::Mul(hn::Sub(code_at<kBits>(words, 0), zero), scale));
      }
    }
  }
}

template <int kBits>
void multiply_packed_row(const PackedBlocks& blocks, const float* row, const float* totals, float* result) {
  constexpr int kInHalf = 16 / kBits, kAhead = 16;
  const std::uint32_t* next = blocks.words;
  Vector left = splat(0), right = left;
  for (std::int64_t block = 0; block < blocks.count; ++block) {
    Vector sums[4] = {splat(0), splat(0), splat(0), splat(0)};  // Of the low and high halves of each side.
    for (std::int64_t word = 0; word < blocks.words_in_each; ++word, next += kPanel, row += 2 * kInHalf) {
      platform::prefetch(next + kAhead * kPanel);
      const auto first = hn::LoadU(Words(), next), second = hn::LoadU(Words(), next + kLanes);
      const auto first_high = hn::ShiftRight<16>(first), second_high = hn::ShiftRight<16>(second);
#pragma GCC unroll 8
      for (int k = 0; k < kInHalf; ++k) {
        sums[0] = axpy(row[k], code_at<kBits>(first, k * kBits), sums[0]);
        sums[1] = axpy(row[k], code_at<kBits>(second, k * kBits), sums[1]);
        sums[2] = axpy(row[kInHalf + k], code_at<kBits>(first_high, k * kBits), sums[2]);
        sums[3] = axpy(row[kInHalf + k], code_at<kBits>(second_high, k * kBits), sums[3]);
      }
    }
    const float* scales = blocks.parameters + block * (blocks.has_zeros ? 2 : 1) * kPanel;
    platform::prefetch(scales + kAhead / 2 * kPanel);
    left = hn::MulAdd(axpy(-totals[block], zeros_of(blocks, scales), hn::Add(sums[0], sums[2])), load(scales), left);
    right = hn::MulAdd(axpy(-totals[block], zeros_of(blocks, scales + kLanes), hn::Add(sums[1], sums[3])),
                       load(scales + kLanes), right);
  }
  store(result, left);
  store(result + kLanes, right);
}

template <int kBits>
constexpr PackedKernels kPackedKernels{expand_blocks<kBits>, multiply_packed_row<kBits>};

}  // namespace

const PackedKernels* packed_table(std::int64_t bits) {
  return bits == 2 ? &kPackedKernels<2> : bits == 4 ? &kPackedKernels<4> : &kPackedKernels<8>;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(packed_table);

const PackedKernels& packed_kernels(std::int64_t bits) { return *HWY_DYNAMIC_DISPATCH(packed_table)(bits); }

}  // namespace ingot::cpu
#endif
