// The two products of attention, by single warps or by Hopper's groups of four. Both leave sums in the same registers.
#pragma once

#include "tile.cuh"

template <class P>
struct WarpProducts {
  static constexpr int kWarps = 1;
  static DEVICE void publish_tiles() {}

  /// scores = q k'
  template <int kBlocks>
  static DEVICE void score(float (&scores)[P::kRowTiles][kBlocks][4], auto queries, u32 row, auto keys, u32 key) {
#pragma unroll
    for (int i = 0; i < P::kRowTiles * kBlocks * 4; ++i) scores[i / 4 / kBlocks][i / 4 % kBlocks][i % 4] = 0;
#pragma unroll
    for (int chunk = 0; chunk < P::kDepth / 8; chunk += 2) {
      u32 left[P::kRowTiles][4];
#pragma unroll
      for (int m = 0; m < P::kRowTiles; ++m) load_fragment<Side::left, true>(left[m], queries, row + 16 * m, chunk);
#pragma unroll
      for (int n = 0; n < kBlocks; n += 2) {
        u32 right[4];
        load_fragment<Side::right, true>(right, keys, key + 8 * n, chunk);
#pragma unroll
        for (int m = 0; m < P::kRowTiles; ++m) multiply_pair(scores[m] + n, left[m], right);
      }
    }
  }

  /// sums += weights v
  template <int kSlices, int kBlocks>
  static DEVICE void mix(float (&sums)[P::kRowTiles][kBlocks][4], u32 (&weights)[P::kRowTiles][kSlices][4], auto values,
                         u32 key) {
#pragma unroll
    for (int k = 0; k < kSlices; ++k) {
#pragma unroll
      for (int n = 0; n < kBlocks; n += 2) {
        u32 right[4];
        load_fragment<Side::right, false>(right, values, key + 16 * k, n);
#pragma unroll
        for (int m = 0; m < P::kRowTiles; ++m) multiply_pair(sums[m] + n, weights[m][k], right);
      }
    }
  }

 private:
  static DEVICE void multiply_pair(float (*sums)[4], const u32 (&left)[4], const u32 (&right)[4]) {
    multiply_fragments<typename P::Element>(sums[0], left, right);
    multiply_fragments<typename P::Element>(sums[1], left, right + 2);
  }
};

/// The left factor comes from registers, and the tensor cores read the right one straight from shared memory.
template <class P>
struct WarpGroupProducts {
  static constexpr int kWarps = 4;
  static DEVICE void publish_tiles() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  template <int kBlocks>
  static DEVICE void score(float (&scores)[1][kBlocks][4], auto queries, u32 row, auto keys, u32 key) {
    u32 left[P::kDepth / 16][4];
#pragma unroll
    for (int k = 0; k < P::kDepth / 16; ++k) load_fragment<Side::left, true>(left[k], queries, row, 2 * k);
    begin();
#pragma unroll
    for (int k = 0; k < P::kDepth / 16; ++k) {
      const u64 right = describe(keys.at(0, 0, key, 0)) + (keys.at(0, 2 * k) - keys.start) / 16;
#pragma unroll
      for (int n = 0; n + 8 <= kBlocks; n += 8) multiply<8, false>(scores[0] + n, left[k], right + 64 * n, k > 0);
#pragma unroll
      for (int n = kBlocks / 8 * 8; n < kBlocks; n += 2) multiply<2, false>(scores[0] + n, left[k], right + 64 * n, k > 0);
    }
    finish(scores[0]);
  }

  template <int kSlices, int kBlocks>
  static DEVICE void mix(float (&sums)[1][kBlocks][4], u32 (&weights)[1][kSlices][4], auto values, u32 key) {
    static_assert(kBlocks % 8 == 0);
    pin(sums[0]);
#pragma unroll
    for (int i = 0; i < 4 * kSlices; ++i) asm volatile("" : "+r"(weights[0][i / 4][i % 4]));
    begin();
#pragma unroll
    for (int k = 0; k < kSlices; ++k) {
#pragma unroll
      for (int n = 0; n < kBlocks; n += 8) {
        multiply<8, true>(sums[0] + n, weights[0][k], describe(values.at(0, 0, key, n)) + 128 * k, true);
      }
    }
    finish(sums[0]);
  }

 private:
  /// A panel with the 128-byte swizzle, whose groups of eight rows are 1024 bytes apart. Addresses count chunks.
  static DEVICE u64 describe(u32 address) { return (address & 0x3ffff) >> 4 | 64ull << 16 | 64ull << 32 | 1ull << 62; }

  /// Keeps the compiler from moving work on these registers across the neighbouring wgmma statements.
  template <int kBlocks>
  static DEVICE void pin(float (&sums)[kBlocks][4]) {
#pragma unroll
    for (int i = 0; i < 4 * kBlocks; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4]));
  }
  static DEVICE void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
  static DEVICE void finish(auto& sums) {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
  }

  template <int kBlocks, bool kTransposed>
  static DEVICE void multiply(float (*s)[4], const u32 (&left)[4], u64 right, int adds) {
    // clang-format off
#define BLOCK(n) "+f"(s[n][0]), "+f"(s[n][1]), "+f"(s[n][2]), "+f"(s[n][3])
#define FACTORS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "r"(adds), "n"(int(kTransposed))
#define WGMMA(type)                                                                                                   \
    if constexpr (kBlocks == 2) {                                                                                     \
      asm volatile("{.reg .pred p; setp.ne.b32 p, %13, 0; wgmma.mma_async.sync.aligned.m64n16k16.f32." type "." type  \
                   " {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12, p, 1, 1, %14;}"                       \
                   : BLOCK(0), BLOCK(1) : FACTORS);                                                                   \
    } else {                                                                                                          \
      asm volatile("{.reg .pred p; setp.ne.b32 p, %37, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type  \
                   " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20," \
                   " %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, p, 1, 1, %38;}" \
                   : BLOCK(0), BLOCK(1), BLOCK(2), BLOCK(3), BLOCK(4), BLOCK(5), BLOCK(6), BLOCK(7) : FACTORS);       \
    }
    if constexpr (kSame<typename P::Element, Half>) { WGMMA("f16") } else { WGMMA("bf16") }
#undef WGMMA
#undef FACTORS
#undef BLOCK
    // clang-format on
  }
};
