// mma.sync, in the same shape on every GPU. Where an instruction is missing, smaller ones make it up.
#pragma once

#include "codes.cuh"

/// Adds a product of two chunks' depth to a 16 x 8 block, of which sums[i] is at row lane / 4 + i / 2 * 8 and column
/// lane % 4 * 2 + i % 2. An Element of float multiplies as TF32.
template <class Element>
DEVICE void multiply_fragments(float (&sums)[4], const u32 (&left)[4], const u32* right) {
#if __CUDA_ARCH__ >= 800
#define MMA(shape, type)                                                     \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
  if constexpr (kSame<Element, Half>) MMA("m16n8k16", "f16");
  if constexpr (kSame<Element, BFloat16>) MMA("m16n8k16", "bf16");
  if constexpr (kSame<Element, float>) MMA("m16n8k8", "tf32");
  if constexpr (kSame<Element, Float8E4M3>) {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
    MMA("m16n8k32", "e4m3");
#else
    // FP16 holds every code, and any order along the depth will do if both factors share it.
    const auto wide = [](u32 codes, int half) {
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(codes) : "h"(u16(codes >> 16 * half)));
      return codes;
    };
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const u32 rows[] = {wide(left[2 * i], 0), wide(left[2 * i + 1], 0), wide(left[2 * i], 1),
                          wide(left[2 * i + 1], 1)};
      const u32 columns[] = {wide(right[i], 0), wide(right[i], 1)};
      multiply_fragments<Half>(sums, rows, columns);
    }
#endif
  }
#undef MMA
#else
  static_assert(kSame<Element, Half>);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[2 * i]), "r"(left[2 * i + 1]), "r"(right[i]));
  }
#endif
}

/// The same for integers, whose right factor is signed.
template <class Element>
DEVICE void multiply_fragments(int (&sums)[4], const u32 (&left)[4], const u32* right) {
#if __CUDA_ARCH__ >= 800
#define MMA(type)                                                               \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])              \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
#else
#define MMA(type)                                                                                                      \
  _Pragma("unroll") for (int i = 0; i < 4; ++i) asm("mma.sync.aligned.m8n8k16.row.col.s32." type                       \
                                                    ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(sums[i % 2 * 2]), \
                                                    "+r"(sums[i % 2 * 2 + 1]) : "r"(left[i]), "r"(right[i / 2]))
#endif
  if constexpr (kSame<Element, u8>) {
    MMA("u8");
  } else {
    MMA("s8");
  }
#undef MMA
}

/// The column to put at each place of a right factor, for a lane's sums in four blocks to be eight neighbours.
DEVICE u32 dealt_column(u32 place) { return place / 32 * 32 + place % 8 / 2 * 8 + place / 8 % 4 * 2 + place % 2; }
