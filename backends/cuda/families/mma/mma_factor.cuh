// One factor of mma.cuh's product, on its way from global memory through a ring of stages to fragments.
#pragma once

#include "tile.cuh"
#include "vector.cuh"

/// A word of a fragment, which for floats is rounded to TF32.
template <class Element>
DEVICE u32 as_multiplied(u32 word) {
  if constexpr (kSame<Element, float>) word = to_tf32(__uint_as_float(word));
  return word;
}

/// One stage's part of one factor: kOuter rows of the left one, or columns of the right one.
template <class P, class Element, Side kSide, int kOuter, bool kAlongDepth>
struct Factor {
  static constexpr int kWidth = kPerChunk<Element>;
  static constexpr int kRows = kAlongDepth ? kOuter : P::kChunks * kWidth;
  static constexpr int kChunks = kAlongDepth ? P::kChunks : kOuter / kWidth;
  static constexpr int kBytes = kRows * kChunks * 16;
  /// Without cp.async, a thread's chunks wait here from fetch() until land().
  using Held = uint4[(kRows * kChunks + P::kThreads - 1) / P::kThreads];
  u8* memory;

  DEVICE Tile<kRows, kChunks> tile() const { return {shared_address(memory)}; }
  DEVICE const float* floats(auto... place) const {
    return reinterpret_cast<const float*>(memory + Tile<kRows, kChunks>{0}.at(place...));
  }
  /// Of a tile whose rows run across the depth. `own` is less than 8, and `outer` is a multiple of that.
  DEVICE float element(u32 outer, u32 own, u32 depth) const { return floats(depth, own / 4, 0, outer / 4)[own % 4]; }

  template <class Reader>
  DEVICE void fetch(const Arguments& a, Held& held, Index batch, Index block, Index step, bool wanted) const {
    const Index first_row = (kAlongDepth ? block : step) * kRows, first_chunk = (kAlongDepth ? step : block) * kChunks;
    fill<Reader>(a, held, [&](int row, int chunk, int more) {
      constexpr bool kIsDealt = kSide == Side::right && P::kFinishesInRegisters;
      return kIsDealt ? locate<Reader>(a, batch, first_row + int(dealt_column(row + more % 32)), more / 32 * 32,
                                       first_chunk + chunk, wanted)
                      : locate<Reader>(a, batch, first_row + row, more, first_chunk + chunk, wanted);
    });
  }

  /// `find(row, chunk, more_rows)` locates a chunk of the tile.
  template <class Reader>
  DEVICE void fill(const Arguments& a, Held& held, auto find) const {
    int count = 0;
    for_each_chunk<kRows, kChunks, P::kThreads>([&](int row, int chunk, int more) {
      if constexpr (kCopiesAsync) {
        fill_chunk<Element, Reader, kSide == Side::left && P::kTapsOverlap>(a, tile().at(row, chunk, more),
                                                                            find(row, chunk, more));
      } else {
        held[count++] = read_chunk<Element, Reader>(a, find(row, chunk, more));
      }
    });
  }

  DEVICE void land(const Held& held) const {
    int count = 0;
    for_each_chunk<kRows, kChunks, P::kThreads>(
        [&](int row, int chunk, int more) { store_chunk(tile().at(row, chunk, more), held[count++]); });
  }

  /// The fragment for 16 rows or columns from `first + more`, and two chunks of depth from `chunk`. `more` is constant.
  DEVICE void load(u32 (&to)[4], u32 first, u32 more, u32 chunk) const {
    const u32 outer = first + more;
    if constexpr (kAlongDepth) {
      load_fragment<kSide, true>(to, Tile<kRows, kChunks>{tile().at(0, 0, first)}, more, chunk);
    } else if constexpr (!kSame<Element, float>) {
      load_fragment<kSide, false>(to, tile(), chunk * kWidth, outer / kWidth);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const u32 lane = threadIdx.x % 32, across = kSide == Side::left ? i % 2 : i / 2;
        const u32 along = kSide == Side::left ? i / 2 : i % 2;
        to[i] = __float_as_uint(element(outer + 8 * across, lane / 4, 4 * (chunk + along) + lane % 4));
      }
    }
    EACH_LANE(4) to[lane] = as_multiplied<Element>(to[lane]);
  }

  /// A lane's quarter of the row `first + lane / 4`. `first` is a multiple of 8.
  template <int kWords>
  DEVICE Vector<u32, kWords> load_words(u32 first) const {
    constexpr int kAtOnce = kWords < 4 ? kWords : 4;
    const u32 lane = threadIdx.x % 32, start = lane % 4 * kWords;
    Vector<u32, kWords> words;
#pragma unroll
    for (int i = 0; i < kWords; i += kAtOnce) {
      reinterpret_cast<Vector<u32, kAtOnce>&>(words.lanes[i]) =
          *reinterpret_cast<const Vector<u32, kAtOnce>*>(floats(lane / 4, start / 4, first, i / 4) + start % 4);
    }
    return words;
  }

  /// One chunk of depth of one row or column of floats.
  DEVICE float4 load_floats(u32 outer, u32 own, u32 chunk) const {
    if constexpr (kAlongDepth) {
      return *reinterpret_cast<const float4*>(floats(own, 0, outer, chunk));
    } else {
      const auto at = [&](u32 i) { return element(outer, own, 4 * chunk + i); };
      return {at(0), at(1), at(2), at(3)};
    }
  }
};
