// Tiles in shared memory: filling them from any operand, and multiplying them with mma.sync.
#pragma once

#include "copies.cuh"
#include "fragments.cuh"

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

DEVICE bool is_within(int index, int extent) { return u32(index) < u32(extent); }
DEVICE bool is_within(i64 index, i64 extent) { return u64(index) < u64(extent); }

/// Where the elements of one chunk are: up to a chunk's worth, after which come zeros. emit/reader.h prints Reader.
template <class T>
struct Located {
  const T* from;
  int count;
};
template <class T>
Located(const T*, int) -> Located<T>;

/// The chunk at `row + more_rows`, or only zeros unless it is `wanted`. With `more_rows` apart, a thread's chunks
/// mostly share one pointer.
template <class Reader>
DEVICE auto locate(const auto& a, auto batch, auto row, int more_rows, auto chunk, bool wanted = true) {
  const auto* const from = Reader::kRowsAreEven
                               ? Reader::start(a, batch, row, chunk) + i64(more_rows) * Reader::row_step(a)
                               : Reader::start(a, batch, row + more_rows, chunk);
  const int count = Reader::count(a, batch, row + more_rows, chunk);
  return Located{from, wanted ? count : 0};
}

/// By way of registers.
template <class Element, class Reader>
DEVICE uint4 read_chunk(const auto& a, auto located) {
  const auto* const from = located.from;
  const int count = located.count;
  if constexpr (Reader::kCopyBytes > 0) {
    constexpr int kRun = Reader::kCopyBytes / sizeof(Element), kWords = Reader::kCopyBytes / 4;
    u32 words[4];
#pragma unroll
    for (int i = 0; i < 4 / kWords; ++i) {
      read_words<kWords>(words + i * kWords, from + i * kRun * Reader::step(a),
                         (kWords == 4 ? count : min(max(count - i * kRun, 0), kRun)) * sizeof(Element));
    }
    return {words[0], words[1], words[2], words[3]};
  } else {
    float values[kPerChunk<Element>];
#pragma unroll
    for (int i = 0; i < kPerChunk<Element>; ++i) values[i] = i < count ? float(from[i * Reader::step(a)]) : 0.f;
    const auto word = [&](int i) { return pack_word<Element>(values + 4 / sizeof(Element) * i); };
    return {word(0), word(1), word(2), word(3)};
  }
}

/// Starts to put the same into shared memory. `kAgain` is as for copy_async.
template <class Element, class Reader, bool kAgain = false>
DEVICE void fill_chunk(const auto& a, u32 to, auto located) {
  const auto* const from = located.from;
  const int count = located.count;
  if constexpr (Reader::kCopyBytes == 0 || !kCopiesAsync) {
    store_chunk(to, read_chunk<Element, Reader>(a, located));
  } else if constexpr (Reader::kCopyBytes == 16 && Reader::kIsAllOrNothing) {
    copy_whole_async<kAgain>(to, from, count > 0);
  } else {
    constexpr int kRun = Reader::kCopyBytes / sizeof(Element);
#pragma unroll
    for (int i = 0; i < kPerChunk<Element>; i += kRun) {
      copy_async<Reader::kCopyBytes, kAgain>(
          to + i * sizeof(Element), from + i * Reader::step(a),
          (Reader::kCopyBytes == 16 ? count : min(max(count - i, 0), kRun)) * sizeof(Element));
    }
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

/// Each lane gives the address of one row of four 8 x 8 matrices.
DEVICE void load_matrices(u32 (&to)[4], u32 from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(from));
}

/// Loads the 16 rows and two chunks at (row, chunk) as one left fragment, or as two right ones of 8 columns each.
/// The tile's rows run along the depth of the product or, for 16-bit elements only, across it.
template <Side kSide, bool kAlongDepth>
DEVICE void load_fragment(u32 (&to)[4], auto tile, u32 row, u32 chunk) {
  const u32 lane = threadIdx.x % 32;
  const u32 from = (kSide == Side::left) == kAlongDepth ? tile.at(lane % 16, lane / 16, row, chunk)
                                                        : tile.at(lane % 8 + lane / 16 * 8, lane / 8 % 2, row, chunk);
  if constexpr (kAlongDepth) {
    load_matrices(to, from);
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from));
  }
}
