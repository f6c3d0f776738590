// A matrix product or convolution with 2:4 sparse weights, on Hopper. Its blocks are fed as those of wgmma_product.cuh
// are, but a warpgroup has all the rows of a tile, and one block of its columns.
#pragma once

#include "sparse_sums.cuh"
#include "wgmma_product.cuh"

template <class S, class Epilogue>
struct SparseProduct : WgmmaProduct<S, Epilogue, S::kTileRows, S::kColumnBytes> {
  using Ring = WgmmaProduct<S, Epilogue, S::kTileRows, S::kColumnBytes>;
  using Cursor = typename Ring::Cursor;
  using Tile = typename Ring::Tile;
  using Ring::a;

  static constexpr int kRows = S::kTileRows;
  using Block = SparseBlock<typename S::Element>;
  using Metadata = typename Block::Metadata;
  using Sums = wgmma::Sums<S, 2, kRows>;
  using Finisher = SparseFinisher<S, Epilogue, kRows, S::kRegisters - kRows - 48>;
  using Row = typename Finisher::Row;

  static DEVICE void run(const Arguments& a, const ProductFeed& feed) { Ring::template run<SparseProduct>(a, feed); }

  DEVICE void consume(int team, int group) {
    const int warpgroup = team * S::kGroups + group, own_column = group * Block::kColumns + Block::first_column();
    Row* table = &in_shared_memory<Row>(this->ring + Ring::kRingBytes + warpgroup * kRows * S::kRowTableBytes);
    Epilogue::prefetch(a, this->tile_at(this->first_tile).column + own_column);
    wait_for_previous_kernel();
    if constexpr (Ring::kSkipsRows) this->drop_spare_tiles(uniform(*S::spare_rows(a)));
    for (int count = S::kTeams > 1 ? team : 0; this->takes_tile(count); count += S::kTeams) {
      const Tile tile = this->tile_at(this->first_tile + count * this->tile_stride);
      const auto spot_of = [&](int row) { return this->spot_at(tile.row + row, tile.column + own_column); };
      Finisher finisher(a, tile.column + own_column, spot_of);
      if constexpr (Finisher::kHasRowTable) {
        sync_warpgroup(warpgroup);  // Other warps may still be reading the last tile's.
#pragma unroll
        for (int first = 0; first < kRows; first += 128) {
          const int row = first + threadIdx.x % 128;
          if (row < kRows) table[row] = Epilogue::row(a, 0, spot_of(row).row);
        }
      }
      Sums sums;
      multiply(sums, count, team, group);
      if constexpr (Finisher::kHasRowTable) sync_warpgroup(warpgroup);
      finisher.finish(sums.values, table, spot_of);
    }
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
    const u32 own_weights = this->ring + Ring::kInputBytes + group * Block::kBytes;
    const u32 own_metadata = own_weights + Block::metadata_offset();
    const u64 first_weights = wgmma::matrix<Block::kKeptBytes>(own_weights);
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
    // Two steps to a trip, since a wgmma keeps its metadata's register until it ends. An odd one goes first, because
    // after the loop it would make the assembler serialise them all.
    if constexpr (S::kSteps % 2 == 1) take_step(0);
#pragma unroll 1
    for (u32 step = S::kSteps % 2; step < S::kSteps; step += 2) {
      take_step(step);
      take_step(step + 1);
    }
    if (S::kTeams > 1 && lane == 0) this->team_turn[1 - team].arrive();
    wgmma::wait<0>();
    sums.settle();
    release();
  }

  template <int kHalf>
  static DEVICE void multiply_half(Sums& sums, u64 weights, u64 input, const Metadata& metadata, bool adds) {
#pragma unroll
    for (int slab = 0; slab < 2; ++slab) {
      S::template mma<Block::selector(kHalf)>(sums.values[slab],
                                              wgmma::advance(weights, slab * Block::kSlabBytes + kHalf * 32),
                                              wgmma::advance(input, kHalf * 64), adds, metadata.word(slab, kHalf));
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
