// A matrix product or convolution with 2:4 sparse weights, on Hopper.
//
// Its blocks are fed as those of wgmma_product.cuh are. But only the left factor of a wgmma can be sparse, so here the
// weights are on the left and the sums are transposed: a warpgroup has all the rows of a tile, and 128 of its columns.
// sparse_weights.h orders those so that each thread has four neighbours, and no sum need change hands.
#pragma once

#include "wgmma_product.cuh"

template <class S, class Epilogue>
struct SparseProduct : WgmmaProduct<S, Epilogue, S::kTileRows, S::kColumnBytes> {
  using Ring = WgmmaProduct<S, Epilogue, S::kTileRows, S::kColumnBytes>;
  using Cursor = typename Ring::Cursor;
  using Tile = typename Ring::Tile;
  using Row = typename Epilogue::Row;
  using Loaded = typename Epilogue::Loaded;
  using Ring::a;

  static constexpr int kRows = S::kTileRows, kRun = 4, kGroupColumns = 128, kSlabBytes = 64 * S::kRowBytes / 2;
  /// Piece i is a thread's run in row i / 2 * 8 + lane % 4 * 2 + i % 2.
  static constexpr int kPieces = kRows / 4;
  using Sums = wgmma::Sums<S, 2, kRows>;
  /// Which two of each four weights a thread's share of one step has, for both slabs. With 16 bits, one word serves
  /// both halves of the step, each from two lanes of every four.
  static constexpr int kWords = 2 / sizeof(typename S::Element);
  using Metadata = Vector<u32, 2 * kWords>;
  /// Every thread has a quarter of the rows, so what the epilogue needs for each is worked out once, into a table.
  static constexpr bool kHasRowTable = sizeof(Row) >= 4 && sizeof(Row) <= S::kRowTableBytes;

  /// The pieces for which the epilogue has asked for what it reads, once it has finished so many. Each of those leaves
  /// registers free to read further ahead.
  static DEVICE constexpr int fetched_after(int finished) {
    constexpr int kSpare = S::kRegisters - kRows - 48, kFit = kSpare * 4 / int(sizeof(Loaded));
    const int count = (kFit < 2 ? 2 : kFit) + finished + (finished < 2 ? 0 : finished - 2) * 4 * kRun / sizeof(Loaded);
    return count < kPieces ? count : kPieces;
  }

  static DEVICE void run(const Arguments& a, const ProductFeed& feed) { Ring::template run<SparseProduct>(a, feed); }

  DEVICE void consume(int team, int group) const {
    const int lane = threadIdx.x % 32, warpgroup = team * S::kGroups + group;
    const int own_column = group * kGroupColumns + threadIdx.x % 128 / kRun * kRun;
    const u32 table = this->ring + Ring::kRingBytes + warpgroup * kRows * S::kRowTableBytes;
    Epilogue::prefetch(a, this->tile_at(this->first_tile).column + own_column);
    wait_for_previous_kernel();
    for (int count = S::kTeams > 1 ? team : 0; this->takes_tile(count); count += S::kTeams) {
      const Tile tile = this->tile_at(this->first_tile + count * this->tile_stride);
      const int column = tile.column + own_column;
      const auto row_of = [&](int piece) { return piece / 2 * 8 + lane % 4 * 2 + piece % 2; };
      const auto spot_of = [&](int piece) { return this->spot_at(tile.row + row_of(piece), column); };

      const auto constants = Epilogue::constants(a, column);
      Loaded loaded[kPieces];
      const auto fetch = [&](int first, int end) {
#pragma unroll
        for (int piece = first; piece < end; ++piece) loaded[piece] = Epilogue::load(a, 0, spot_of(piece).row, column);
      };
      fetch(0, fetched_after(0));
      if constexpr (kHasRowTable) fill_row_table(table, tile, warpgroup);
      Sums sums;
      multiply(sums, count, team, group);
      if constexpr (kHasRowTable) sync_warpgroup(warpgroup);

#pragma unroll
      for (int first = 0; first < kPieces; first += 2) {
        float runs[2][kRun];
#pragma unroll
        for (int piece = first; piece < first + 2; ++piece) {
          const auto spot = spot_of(piece);
          const Row row =
              kHasRowTable ? in_shared_memory<Row>(table + row_of(piece) * sizeof(Row)) : Epilogue::row(a, 0, spot.row);
          float* run = runs[piece % 2];
#pragma unroll
          for (int i = 0; i < kRun; ++i) run[i] = sums.values[i / 2][first * 2 + i % 2 * 2 + piece % 2];
          Epilogue::finish(a, 0, spot.row, column, loaded[piece], constants, row, run, spot.wanted);
        }
        fetch(fetched_after(first), fetched_after(first + 2));
        if constexpr (S::kMakesMoments) store_moments(runs, spot_of(first + lane / 4 % 2));
      }
    }
  }

  DEVICE void fill_row_table(u32 table, const Tile& tile, int warpgroup) const {
    sync_warpgroup(warpgroup);  // Other warps may still be reading the last tile's.
#pragma unroll
    for (int first = 0; first < kRows; first += 128) {
      const int row = first + threadIdx.x % 128;
      if (row < kRows)
        in_shared_memory<Row>(table + row * sizeof(Row)) = Epilogue::row(a, 0, this->spot_at(tile.row + row, 0).row);
    }
  }

  /// As moments.cuh does, for two rows whose 32 columns lie in every fourth lane. `spot` is that of row lane / 4 % 2.
  DEVICE void store_moments(const float (&runs)[2][kRun], const wgmma::Spot<Index>& spot) const {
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
    if (spot.wanted && threadIdx.x % 32 < 16 && spot.column < S::kColumns)
      a.out0[(is_squares * (S::kColumns / 32) + u32(spot.column) / 32) * this->rows + spot.row] = total;
  }

  /// The products of the block's tile number `count`.
  DEVICE void multiply(Sums& sums, u32 count, int team, int group) const {
    const int lane = threadIdx.x % 32;
    Cursor at{count * S::kSteps % S::kStages, count * S::kSteps / S::kStages}, finished = at;
    const auto release = [&] {
      if constexpr (Ring::kPair > 1) {
        if (lane < 2) this->empty[finished.stage].arrive_in(lane);
      } else {
        if (lane == 0) this->empty[finished.stage].arrive();
      }
      finished.advance();
    };
    const u32 own_weights = this->ring + Ring::kInputBytes + group * kGroupColumns * S::kColumnBytes;
    const u32 own_metadata = own_weights + 2 * kSlabBytes + threadIdx.x % 128 * sizeof(Metadata);
    const u64 first_weights = wgmma::matrix<S::kRowBytes / 2>(own_weights);
    const auto take_step = [&](u32 step) {
      const u64 weights = wgmma::advance(first_weights, Ring::kStageBytes, at.stage);
      const u64 input = wgmma::matrix<S::kRowBytes>(input_of(count * S::kSteps + step, at.stage));
      this->full[at.stage].wait(at.lap);
      const Metadata metadata = in_shared_memory<Metadata>(own_metadata + at.stage * Ring::kStageBytes);
      wgmma::begin();
      multiply_half<0>(sums, weights, input, metadata, step > 0);
      multiply_half<1>(sums, weights, input, metadata, true);
      wgmma::commit();
      at.advance();
      wgmma::wait<1>();
      if (step > 0) release();
    };

    if (S::kTeams > 1 && count > 0) this->team_turn[team].wait((count - 1) / 2);
    // Two steps to a trip, since a wgmma keeps its metadata's register until it ends.
#pragma unroll 1
    for (u32 step = 0; step + 1 < S::kSteps; step += 2) {
      take_step(step);
      take_step(step + 1);
    }
    if constexpr (S::kSteps % 2 == 1) take_step(S::kSteps - 1);
    if (S::kTeams > 1 && lane == 0) this->team_turn[1 - team].arrive();
    wgmma::wait<0>();
    sums.settle();
    release();
  }

  template <int kHalf>
  static DEVICE void multiply_half(Sums& sums, u64 weights, u64 input, const Metadata& metadata, bool adds) {
#pragma unroll
    for (int slab = 0; slab < 2; ++slab) {
      S::template mma<kHalf / kWords>(sums.values[slab], wgmma::advance(weights, slab * kSlabBytes + kHalf * 32),
                                      wgmma::advance(input, kHalf * 64), adds,
                                      metadata.lanes[slab * kWords + kHalf % kWords]);
    }
  }

  /// The activations of a step that is counted across all the block's tiles.
  DEVICE u32 input_of(u32 turn, u32 stage) const {
    if constexpr (!Ring::kBanded) return this->ring + stage * Ring::kStageBytes;
    using Main = typename S::Main;
    const u32 tap = turn % Ring::kBandSteps;
    const u32 shift = tap / Main::kTapsX * Main::kDilationY * S::width(a) + tap % Main::kTapsX * Main::kDilationX;
    return this->band_of(turn) + shift * S::kRowBytes;
  }
};
