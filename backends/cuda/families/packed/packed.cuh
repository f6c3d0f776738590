// Many rows times packed weights. The warps of a block share the rows, and each expands its own columns in registers.
#pragma once

#include "columns.cuh"

template <class Layer, class Epilogue>
DEVICE void multiply_packed(const Arguments& a) {
  using Weights = Columns<Layer>;
  constexpr int kWarps = Layer::kWarps, kTiles = Layer::kTiles, kRows = Layer::kRows, kStages = Layer::kStages;
  constexpr int kChunks = Weights::kStep / 8, kRowBytes = 16 * kChunks;
  constexpr int kStageBytes = kRows * kRowBytes + kWarps * kTiles * Layer::kSlotBytes;
  extern __shared__ __align__(1024) u8 shared[];
  release_next_kernel();

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const Index rows = Layer::rows(a), row_blocks = (rows + kRows - 1) / kRows,
              first_row = blockIdx.x % row_blocks * kRows;
  const int first_column = (blockIdx.x / row_blocks * kWarps + warp) * kTiles * 16;
  const StoredWeights stored = Layer::stored(a);
  const auto slot_at = [&](int step, int tile) {
    return step % kStages * kStageBytes + kRows * kRowBytes + (warp * kTiles + tile) * Layer::kSlotBytes;
  };
  // Shuffled so that the eight lanes which read together meet in no bank.
  const auto chunk_at = [](int step, int row, int chunk) {
    return step % kStages * kStageBytes + row * kRowBytes + (chunk ^ (chunk / 8 * 2 | row % 2)) * 16;
  };
  const auto fetch = [&](int step) {
    if (step < Weights::kSteps) {
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        Weights::template fetch<false>(stored, shared_address(shared) + slot_at(step, tile), first_column + 16 * tile,
                                       step);
      for_each_chunk<kRows, kChunks, 32 * kWarps>([&](int row, int chunk, int more_rows) {
        const int k = step * Weights::kStep + 8 * chunk;
        const bool is_inside = first_row + row + more_rows < rows && k < Layer::kDepth;
        const auto* x =
            a.in0 + Layer::first_row(a) + (is_inside ? (first_row + row + more_rows) * Layer::row_stride(a) + k : 0);
        copy_async<16>(shared_address(shared) + chunk_at(step, row + more_rows, chunk), x, is_inside ? 16 : 0);
      });
    }
    close_copy_group();
  };

  wait_for_previous_kernel();
  for (int step = 0; step < kStages - 1; ++step) fetch(step);
  float sums[kTiles][kRows / 8][4] = {};
#pragma unroll 1
  for (int step = 0; step < Weights::kSteps; ++step) {
    wait_for_copy_groups<kStages - 2>();
    __syncthreads();
    fetch(step + kStages - 1);
#pragma unroll
    for (int index = 0; index < Weights::kRuns; ++index) {
      typename Weights::Run runs[kTiles];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) runs[tile] = Weights(shared + slot_at(step, tile)).run(index);
#pragma unroll
      for (int group = 0; group < kRows / 8; ++group) {
        const u8* chunk = shared + chunk_at(step, lane / 4, Weights::start_of(index) / 8) + 8 * group * kRowBytes;
        const uint4 x = Weights::arrange(*reinterpret_cast<const uint4*>(chunk));
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) runs[tile].multiply(sums[tile][group], x);
      }
    }
  }

  // Through shared memory, so that each lane finishes eight neighbouring columns.
  constexpr int kPitch = 16 * kTiles + 4, kAcross = 2 * kTiles;
  __syncthreads();
  float* own = reinterpret_cast<float*>(shared) + warp * kRows * kPitch;
#pragma unroll
  for (int i = 0; i < kTiles * kRows / 2; ++i) {
    const int tile = i / (kRows / 2), group = i / 4 % (kRows / 8);
    own[(8 * group + lane % 4 * 2 + i % 2) * kPitch + 16 * tile + lane / 4 + i % 4 / 2 * 8] = sums[tile][group][i % 4];
  }
  __syncwarp();
  for (int row = lane / kAcross; row < kRows && first_row + row < rows; row += 32 / kAcross) {
    const int across = lane % kAcross * 8;
    const Index column = first_column + across;
    Epilogue::store(a, 0, first_row + row, column, Epilogue::load(a, 0, first_row + row, column),
                    own + row * kPitch + across);
  }
}
