// What the sparse kernels share. Only the left factor of a tensor core can be sparse, so the weights are on the left
// and the sums are transposed. Four warps take a block of 128 columns, which sparse_weights.h orders so that each
// thread has four neighbours, and no sum need change hands.
#pragma once

#include "vector.cuh"

template <class Element>
struct SparseBlock {
  static constexpr int kColumns = 128, kKeptBytes = 64, kSlabBytes = 64 * kKeptBytes;
  static constexpr int kWords = 2 / sizeof(Element);

  /// Which two of each four weights a thread's share of one step has. With 16 bits, one word serves both halves of
  /// the step, each from two lanes of every four: the selector says which.
  struct Metadata {
    Vector<u32, 2 * kWords> words;
    DEVICE u32 word(int slab, int half) const { return words.lanes[slab * kWords + half % kWords]; }
  };
  static DEVICE constexpr int selector(int half) { return half / kWords; }
  static constexpr int kBytes = 2 * kSlabBytes + 128 * sizeof(Metadata);

  /// This thread's, within the block.
  static DEVICE u32 metadata_offset() { return 2 * kSlabBytes + threadIdx.x % 128 * sizeof(Metadata); }
  static DEVICE int first_column() { return threadIdx.x % 128 / 4 * 4; }
};

/// Runs the epilogue over a thread's sums for so many rows. `spot_of(row)` gives the `row` of the result that one of
/// them stands for, which is always valid, and whether it is `wanted`.
template <class S, class Epilogue, int kRows, int kSpareRegisters>
class SparseFinisher {
 public:
  using Row = typename Epilogue::Row;
  /// Every thread has a quarter of the rows, so what the epilogue needs for each is worked out once, into a table.
  static constexpr bool kHasRowTable = sizeof(Row) >= 4 && sizeof(Row) <= S::kRowTableBytes;

  /// Starts to fetch what the epilogue reads.
  DEVICE SparseFinisher(const Arguments& arguments, int column, const auto& spot_of)
      : a(arguments), column_(column), constants_(Epilogue::constants(a, column)) {
#pragma unroll
    for (int piece = 0; piece < kAhead; ++piece) fetch(piece, spot_of);
  }

  DEVICE void finish(const typename S::Sum (&sums)[2][kRows / 2], const Row* table, const auto& spot_of) {
#pragma unroll
    for (int first = 0; first < kPieces; first += 2) {
      float runs[2][kRun];
#pragma unroll
      for (int piece = first; piece < first + 2; ++piece) {
        const auto spot = spot_of(row_of(piece));
        const Row row = kHasRowTable ? table[row_of(piece)] : Epilogue::row(a, 0, spot.row);
        float* run = runs[piece % 2];
#pragma unroll
        for (int i = 0; i < kRun; ++i) run[i] = sums[i / 2][first * 2 + i % 2 * 2 + piece % 2];
        Epilogue::finish(a, 0, spot.row, column_, loaded_[piece % kAhead], constants_, row, run, spot.wanted);
        if (piece + kAhead < kPieces) fetch(piece + kAhead, spot_of);
      }
      if constexpr (S::kMakesMoments) store_moments(runs, spot_of(row_of(first) + threadIdx.x / 4 % 2));
    }
  }

 private:
  using Loaded = typename Epilogue::Loaded;
  static constexpr int kRun = 4, kPieces = kRows / 4;
  static constexpr int kFit = kSpareRegisters * 4 / int(sizeof(Loaded));
  static constexpr int kAhead = kFit < 1 ? 1 : kFit < kPieces ? kFit : kPieces;

  static DEVICE int row_of(int piece) { return piece / 2 * 8 + threadIdx.x % 4 * 2 + piece % 2; }

  DEVICE void fetch(int piece, const auto& spot_of) {
    loaded_[piece % kAhead] = Epilogue::load(a, 0, spot_of(row_of(piece)).row, column_);
  }

  /// As moments.cuh does, for two rows whose 32 columns lie in every fourth lane. `spot` is that of row lane / 4 % 2.
  DEVICE void store_moments(const float (&runs)[2][kRun], const auto& spot) const {
    float sums[2] = {}, squares[2] = {};
#pragma unroll
    for (int i = 0; i < 2 * kRun; ++i) {
      const float result = runs[i / kRun][i % kRun];
      sums[i / kRun] += result, squares[i / kRun] += result * result;
    }
    // Of two lanes, one takes on the first value of both, and the other the second.
    const auto share = [](float first, float second, int apart) {
      const bool takes_second = threadIdx.x & apart;
      return (takes_second ? second : first) + __shfl_xor_sync(~0u, takes_second ? first : second, apart);
    };
    const float sum = share(sums[0], sums[1], 4), square = share(squares[0], squares[1], 4);
    float total = share(sum, square, 8);
    total += __shfl_xor_sync(~0u, total, 16);
    const int is_squares = threadIdx.x / 8 % 2;
    auto* moments = reinterpret_cast<float*>(a.out0);
    if (spot.wanted && threadIdx.x % 32 < 16 && column_ < S::kColumns)
      moments[(is_squares * (S::kColumns / 32) + u32(column_) / 32) * S::rows(a) + spot.row] = total;
  }

  const Arguments& a;
  int column_;
  typename Epilogue::Constants constants_;
  Loaded loaded_[kAhead];
};
