// Sixteen columns of a dense layer's weights, which one warp fetches a step at a time and multiplies as the left factor
// of mma.sync. A lane has columns lane / 4 and lane / 4 + 8, and every fourth chunk of them. The order along the depth
// is whatever the bytes make cheapest, and the activations follow it.
#pragma once

#include "tile.cuh"

struct StoredWeights {
  const u8 *values, *scales, *zeros;
};

/// With `kHopperColumns`, weights of 16 bits lie as in hopper/weights.h, with so many columns in each step.
template <class Layer, int kHopperColumns = 0>
struct Columns {
  using Element = typename Layer::Element;
  static constexpr int kBits = Layer::kBits, kChunks = kBits == 16 ? 2 : 1;  // For each lane and column.
  static constexpr int kInChunk = 128 / kBits, kStep = 4 * kChunks * kInChunk;
  static constexpr int kSteps = (Layer::kDepth + kStep - 1) / kStep;
  /// A lane multiplies its share of a step in runs of eight.
  static constexpr int kRuns = kStep / 32, kRunsInChunk = kInChunk / 8;
  static constexpr int kScales = kStep / Layer::kBlock, kScalesAt = 1024 * kChunks;

  /// Where in a step a lane's run starts.
  static DEVICE int start_of(int run) {
    return (threadIdx.x % 4 + run / kRunsInChunk * 4) * kInChunk + run % kRunsInChunk * 8;
  }

  /// Starts to fill a slot. Columns past the last repeat it. `kOnce` says that no other block will want these weights.
  template <bool kOnce>
  static DEVICE void fetch(const StoredWeights& from, u32 slot, u32 first_column, u32 step) {
    const u32 lane = threadIdx.x % 32, chunk = lane % (4 * kChunks);
    const bool is_inside = Layer::kDepth % kStep == 0 || step * kStep + chunk * kInChunk < Layer::kDepth;
#pragma unroll
    for (u32 first = 0; first < 16; first += 8 / kChunks) {
      const u32 own = lane / (4 * kChunks) + first, to = slot + place_of(own, chunk), bytes = is_inside ? 16 : 0;
      const u8* source = from.values + address_of(within(first_column, own), step, is_inside ? chunk : 0);
      if constexpr (kOnce && kCopiesAsync) {
        u64 policy;
        asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
        asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, %3;" ::"r"(to), "l"(source),
                     "r"(bytes), "l"(policy)
                     : "memory");
      } else {
        copy_async<16>(to, source, bytes);
      }
    }
    if constexpr (kBits < 16) {
      constexpr u32 kWords = kScales / 2;
#pragma unroll
      for (u32 first = 0; first < 16 * kWords; first += 32) {
        const u32 word = first + lane;
        if (word >= 16 * kWords) break;
        const u32 at = 4 * ((within(first_column, word / kWords) * kSteps + step) * kWords + word % kWords);
        copy_async<4>(slot + kScalesAt + 4 * word, from.scales + at, 4);
        if (Layer::kHasZeros) copy_async<4>(slot + kScalesAt + 32 * kScales + 4 * word, from.zeros + at, 4);
      }
    }
  }

  DEVICE explicit Columns(const u8* slot) : scales_(reinterpret_cast<const u16*>(slot + kScalesAt)) {
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i)
      *reinterpret_cast<uint4*>(words_[i]) = *reinterpret_cast<const uint4*>(
          slot + place_of(threadIdx.x % 32 / 4 + i % 2 * 8, threadIdx.x % 4 + i / 2 * 4));
  }

  /// One run of both columns, as two fragments.
  struct Run {
    u32 fragments[2][4];

    /// Adds to sums[i], which is at column lane / 4 + i / 2 * 8 and row lane % 4 * 2 + i % 2.
    DEVICE void multiply(float (&sums)[4], const uint4& arranged) const {
      const u32 words[4] = {arranged.x, arranged.y, arranged.z, arranged.w};
      multiply_fragments<Element>(sums, fragments[0], words);
      multiply_fragments<Element>(sums, fragments[1], words + 2);
    }
  };

  DEVICE Run run(int index) const {
    Run result;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const u32* words = words_[index / kRunsInChunk * 2 + side] + index % kRunsInChunk * (kBits / 4);
      const int block = (threadIdx.x % 32 / 4 + 8 * side) * kScales +
                        start_of(index / kRunsInChunk * kRunsInChunk) / Layer::kBlock +
                        index % kRunsInChunk * 8 / Layer::kBlock;
#pragma unroll
      for (int pair = 0; pair < 4; ++pair)
        result.fragments[pair / 2][pair % 2 * 2 + side] = kBits == 16 ? words[pair] : expand(words, pair, block);
    }
    return result;
  }

  /// Puts eight activations of row lane / 4 in the order of a run's weights.
  static DEVICE uint4 arrange(const uint4& x) {
    if (kBits != 4) return x;
    return {__byte_perm(x.x, x.z, 0x5410), __byte_perm(x.x, x.z, 0x7632), __byte_perm(x.y, x.w, 0x5410),
            __byte_perm(x.y, x.w, 0x7632)};
  }

 private:
  static DEVICE u32 within(u32 first_column, u32 own) {
    return Layer::kColumns % 16 == 0 ? min(first_column, Layer::kColumns - 16u) + own
                                     : min(first_column + own, Layer::kColumns - 1u);
  }

  static DEVICE u32 address_of(u32 column, u32 step, u32 chunk) {
    if (kHopperColumns == 0) return column * (Layer::kDepth * kBits / 8) + (step * 4 * kChunks + chunk) * 16;
    const u32 place = column / 32 * 32 + (column % 8 / 2 * 4 + column / 8 % 4) * 2 + column % 2;
    return (step * kHopperColumns + place) * 128 + (chunk ^ place % 8) * 16;
  }

  /// In a slot. The eight lanes that read together meet in no bank.
  static DEVICE u32 place_of(u32 column, u32 chunk) {
    return (column * 4 * kChunks + (chunk ^ column % kChunks * 4)) * 16;
  }

  static constexpr bool kIsHalf = kSame<Element, Half>;
  /// The power of two whose last bit is worth 1, so that a code can be put straight into it.
  static constexpr u32 kBase = kIsHalf ? 0x64006400 : 0x43004300, kSigns = 0x80008000,
                       kOnes = kIsHalf ? 0x3c003c00 : 0x3f803f80;

  static DEVICE u32 multiply_add(u32 a, u32 b, u32 c) {
    if constexpr (kIsHalf) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    if constexpr (!kIsHalf) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  }

  template <u32 kMask>
  static DEVICE u32 in_base(u32 word) {
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "n"(kMask), "n"(kBase));
    return word;
  }

  DEVICE u32 expand(const u32* words, int pair, int block) const {
    constexpr u32 kZero = Layer::kHasZeros ? 0 : Layer::kZero;
    u32 steps;
    if constexpr (kBits == 8 && !kIsHalf) {  // Its base has room for only seven bits.
      const u32 bytes = words[pair / 2] >> pair % 2 * 16;
      steps = Element::pack(float(bytes & 255) - kZero, float(bytes >> 8 & 255) - kZero);
    } else if constexpr (kBits == 8) {
      steps = multiply_add(__byte_perm(words[pair / 2], kBase, pair % 2 == 0 ? 0x5150 : 0x5352), kOnes,
                           kBase | kSigns | kZero * 0x10001);
    } else if (kIsHalf && pair % 2 == 1) {  // Left where it is, it counts in sixteenths above 64, which saves a shift.
      constexpr u32 kSixteenths = 0x2c002c00, kSixtyFours = 0x54005400;
      steps = multiply_add(in_base<0x00f000f0>(words[0] >> pair / 2 * 8), kSixteenths,
                           kSixtyFours | kSigns | 16 * kZero * 0x10001);
    } else {
      steps = multiply_add(in_base<0x000f000f>(words[0] >> 4 * pair), kOnes, kBase | kSigns | kZero * 0x10001);
    }
    if (Layer::kHasZeros) steps = multiply_add(scales_[16 * kScales + block] * 0x10001u, kOnes | kSigns, steps);
    return multiply_add(steps, scales_[block] * 0x10001u, kSigns);
  }

  alignas(16) u32 words_[2 * kChunks][4];
  const u16* scales_;
};
