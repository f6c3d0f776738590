// Tiles in shared memory: filling them from any operand, and multiplying them with mma.sync. For sm_80 and later.
#pragma once

#include "codes.cuh"

/// Tiles are made of chunks of 16 bytes.
template <class Element>
constexpr int kPerChunk = 16 / sizeof(Element);

/// Rows are cut into panels of at most 128 bytes, in which the chunks are shuffled so that no eight rows meet in a
/// bank. A full panel is what wgmma calls the 128-byte swizzle.
template <int kRows, int kChunks>
struct Tile {
  static constexpr u32 kPanel = kChunks < 8 ? kChunks : 8;
  static constexpr u32 kBytes = kRows * kChunks * 16;
  u32 start;

  /// The chunk at (row + more_rows, chunk + more_chunks). With the lane's part first and the rest, usually constant,
  /// apart, the shuffle is worked out once. `more_rows` is a multiple of 8, and the two chunks have no bit in common.
  DEVICE u32 at(u32 row, u32 chunk, u32 more_rows = 0, u32 more_chunks = 0) const {
    const u32 in_panel = (row * kPanel + (chunk % kPanel ^ row * kPanel / 8 % kPanel)) * 16 ^ more_chunks % kPanel * 16;
    return start + in_panel + ((chunk / kPanel + more_chunks / kPanel) * kRows + more_rows) * kPanel * 16;
  }
};

/// Starts a copy of the first `valid` bytes, with zeros for the rest.
template <int kBytes>
DEVICE void copy_async(u32 to, const void* from, u32 valid) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(valid), "n"(kBytes)
                 : "memory");
  }
}
DEVICE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kPending>
DEVICE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

DEVICE bool is_within(int index, int extent) { return u32(index) < u32(extent); }
DEVICE bool is_within(i64 index, i64 extent) { return u64(index) < u64(extent); }

/// Fills one chunk with up to a chunk's worth of elements, `count` of them, and then zeros. emit/reader.h prints
/// Reader.
template <class Element, class Reader>
DEVICE void fill_chunk(const auto& a, u32 to, auto batch, auto row, auto chunk) {
  const auto* from = Reader::start(a, batch, row, chunk);
  const int count = Reader::count(a, batch, row, chunk);
  if constexpr (Reader::kCopyBytes == 16) {
    copy_async<16>(to, from, count * sizeof(Element));
  } else if constexpr (Reader::kCopyBytes > 0) {
    constexpr int kRun = Reader::kCopyBytes / sizeof(Element);
#pragma unroll
    for (int i = 0; i < kPerChunk<Element>; i += kRun) {
      copy_async<Reader::kCopyBytes>(to + i * sizeof(Element), from + i * Reader::step(a),
                                     min(max(count - i, 0), kRun) * sizeof(Element));
    }
  } else {
    float values[kPerChunk<Element>];
#pragma unroll
    for (int i = 0; i < kPerChunk<Element>; ++i) values[i] = i < count ? float(from[i * Reader::step(a)]) : 0.f;
    const auto word = [&](int i) { return pack_word<Element>(values + 4 / sizeof(Element) * i); };
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(word(0)), "r"(word(1)), "r"(word(2)),
                 "r"(word(3)));
  }
}

/// kThreads threads call `visit(row, chunk, more_rows)`, as for Tile::at, once between them for each chunk of an area.
template <u32 kRows, u32 kChunks, u32 kThreads>
DEVICE void for_each_chunk(auto visit, u32 thread = threadIdx.x) {
#pragma unroll
  for (u32 first = 0; first < kRows * kChunks; first += kThreads) {
    const u32 more_rows = first / kChunks / 8 * 8, index = first - more_rows * kChunks + thread;
    if (first + kThreads <= kRows * kChunks || first + thread < kRows * kChunks) {
      visit(index / kChunks, index % kChunks, more_rows);
    }
  }
}

/// Which factor of a product a fragment belongs to.
enum class Side { left, right };

/// Loads the 16 rows and two chunks at (row, chunk) as one left fragment, or as two right ones of 8 columns each.
/// The tile's rows run along the depth of the product or, for 16-bit elements only, across it.
template <Side kSide, bool kAlongDepth>
DEVICE void load_fragment(u32 (&to)[4], auto tile, u32 row, u32 chunk) {
  const u32 lane = threadIdx.x % 32;
  const u32 from = (kSide == Side::left) == kAlongDepth ? tile.at(lane % 16, lane / 16, row, chunk)
                                                        : tile.at(lane % 8 + lane / 16 * 8, lane / 8 % 2, row, chunk);
  if constexpr (kAlongDepth) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from));
  }
}

/// Adds a product of two chunks' depth to a 16 x 8 block, of which sums[i] is at row lane / 4 + i / 2 * 8 and column
/// lane % 4 * 2 + i % 2. An Element of float multiplies as TF32.
template <class Element>
DEVICE void multiply_fragments(float (&sums)[4], const u32 (&left)[4], const u32* right) {
#define MMA(shape, type)                                                     \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
  if constexpr (kSame<Element, Half>) MMA("m16n8k16", "f16");
  if constexpr (kSame<Element, BFloat16>) MMA("m16n8k16", "bf16");
  if constexpr (kSame<Element, float>) MMA("m16n8k8", "tf32");
  if constexpr (kSame<Element, Float8E4M3>) MMA("m16n8k32", "e4m3");
#undef MMA
}

/// The same for integers, whose right factor is signed.
template <class Element>
DEVICE void multiply_fragments(int (&sums)[4], const u32 (&left)[4], const u32* right) {
#define MMA(type)                                                               \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])              \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
  if constexpr (kSame<Element, u8>) MMA("u8");
  if constexpr (!kSame<Element, u8>) MMA("s8");
#undef MMA
}
