// Up to 16 rows times one matrix, or two where the first gates the second, at the speed that memory gives the weights.
// Each block takes tiles of 16 columns in turn, and its warps share the depth. Weights go through a ring that is filled
// while earlier kernels are still running, so memory stays busy between them.
#pragma once

#include "columns.cuh"

struct Feed {
  StoredWeights weights[2];
  i64 stages_rows;  ///< Whether shared memory has room for the activations.
};

template <class Layer>
struct FewRows {
  using Weights = Columns<Layer, Layer::kHopperColumns>;
  static constexpr int kWarps = Layer::kWarps, kStages = Layer::kStages, kProducts = Layer::kProducts;
  static constexpr int kTiles = (Layer::kColumns + 15) / 16, kOwnSteps = (Weights::kSteps + kWarps - 1) / kWarps;
  static constexpr int kStageBytes = kProducts * Layer::kSlotBytes;

  static DEVICE void run(const Arguments& a, const Feed& feed) {
    extern __shared__ __align__(1024) u8 shared[];
    release_next_kernel();
    FewRows own{a, feed, int(Layer::rows(a)), int(threadIdx.x % 32), int(threadIdx.x / 32)};
    own.ring = shared + own.warp * kStages * kStageBytes;
    own.partials = reinterpret_cast<float*>(shared + kWarps * kStages * kStageBytes);
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) own.fetch();
    if constexpr (!Layer::kHasPrologue) {
      if (!feed.stages_rows) {
        wait_for_previous_kernel();
        return own.template multiply<2, false>(Layer::activations(a), 2 * i64(Layer::row_stride(a)));
      }
    }
    u8* staged = reinterpret_cast<u8*>(own.partials + 2 * kWarps * kProducts * own.rows * 16);
    own.stage_rows(staged);
    own.rows > 8 ? own.template multiply<2, true>(staged, Layer::kPitch)
                 : own.template multiply<1, true>(staged, Layer::kPitch);
  }

  const Arguments& a;
  const Feed& feed;
  int rows, lane, warp;
  u8* ring;
  float* partials;  // For this tile and the last: [2][warp][product][row][16].
  int stage = 0, next_tile = blockIdx.x, next_step = 0;

  /// Refills the current stage, and moves on to the next.
  DEVICE void fetch() {
    const int step = next_step * kWarps + warp;
    if (next_tile < kTiles && step < Weights::kSteps) {
#pragma unroll
      for (int product = 0; product < kProducts; ++product) {
        const u32 slot = shared_address(ring) + stage * kStageBytes + product * Layer::kSlotBytes;
        Weights::template fetch<true>(feed.weights[product], slot, 16 * next_tile, step);
      }
    }
    close_copy_group();
    stage = stage + 1 == kStages ? 0 : stage + 1;
    if (++next_step == kOwnSteps) {
      next_step = 0;
      next_tile += gridDim.x;
    }
  }

  /// Leaves the rows in shared memory, in the order of the weights.
  DEVICE void stage_rows(u8* staged) const {
    constexpr int kChunks = Layer::kDepth / 8;
    const auto copy_from = [&](const u8* from, i64 pitch) {
#pragma unroll 4
      for (int i = threadIdx.x; i < rows * kChunks; i += 32 * kWarps) {
        reinterpret_cast<uint4*>(staged + i / kChunks * Layer::kPitch)[i % kChunks] =
            Weights::arrange(reinterpret_cast<const uint4*>(from + i / kChunks * pitch)[i % kChunks]);
      }
      __syncthreads();
    };
    if constexpr (Layer::kHasPrologue) {
      Layer::prologue(a, staged);
      wait_for_previous_kernel();  // Threads with no share of it have not waited.
      __syncthreads();
      if (Layer::kBits == 4) copy_from(staged, Layer::kPitch);
    } else {
      wait_for_previous_kernel();
      copy_from(Layer::activations(a), 2 * i64(Layer::row_stride(a)));
    }
  }

  /// `kGroups` of eight rows. Spare lanes repeat the last row.
  template <int kGroups, bool kIsStaged>
  DEVICE void multiply(const u8* x, auto pitch) {
    const u8* own_rows[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) own_rows[group] = x + min(8 * group + lane / 4, rows - 1) * pitch;
    const int row = lane / 2, floats = rows * 16;

#pragma unroll 1
    for (int tile = blockIdx.x, turn = 0; tile < kTiles; tile += gridDim.x, ++turn) {
      const int column = 16 * tile + lane % 2 * 8;
      const bool finishes = warp == kWarps - 1 - turn % kWarps && row < rows;
      typename Layer::Loaded loaded;
      if (finishes) loaded = Layer::load(a, row, column);

      float sums[kProducts][2][4] = {};  // One group takes turns at both, so that its products overlap.
#pragma unroll 1
      for (int step = warp; step < kOwnSteps * kWarps; step += kWarps) {
        if (step < Weights::kSteps) multiply_step<kGroups, kIsStaged>(sums, own_rows, step);
        fetch();
      }

      float* all = partials + turn % 2 * kWarps * kProducts * floats;
#pragma unroll
      for (int i = 0; i < kProducts * kGroups * 4; ++i) {
        const int product = i / 4 / kGroups, group = i / 4 % kGroups, to = 8 * group + lane % 4 * 2 + i % 2;
        const float sum = sums[product][group][i % 4] + (kGroups == 1 ? sums[product][1][i % 4] : 0);
        if (to < rows) all[(warp * kProducts + product) * floats + 16 * to + lane / 4 + i % 4 / 2 * 8] = sum;
      }
      __syncthreads();
      if (!finishes) continue;
      float totals[kProducts][8] = {};
#pragma unroll
      for (int part = 0; part < kWarps * kProducts; ++part) {
        const auto partial = load_vector<8, 4, false>(all + part * floats + 8 * lane);
#pragma unroll
        for (int i = 0; i < 8; ++i) totals[part % kProducts][i] += partial.lanes[i];
      }
      Layer::finish(a, row, column, loaded, totals);
    }
  }

  template <int kGroups, bool kIsStaged>
  DEVICE void multiply_step(float (&sums)[kProducts][2][4], const u8* const* own_rows, int step) const {
    uint4 activations[kGroups][Weights::kRuns];
#pragma unroll
    for (int i = 0; i < kGroups * Weights::kRuns; ++i) {
      const int k = step * Weights::kStep + Weights::start_of(i % Weights::kRuns);
      const bool is_inside = Layer::kDepth % Weights::kStep == 0 || k < Layer::kDepth;
      const uint4 run = is_inside ? *reinterpret_cast<const uint4*>(own_rows[i / Weights::kRuns] + 2 * k) : uint4{};
      activations[i / Weights::kRuns][i % Weights::kRuns] = kIsStaged ? run : Weights::arrange(run);
    }
    wait_for_copy_groups<kStages - 1>();
    __syncwarp();
#pragma unroll
    for (int product = 0; product < kProducts; ++product) {
      const Weights weights(ring + stage * kStageBytes + product * Layer::kSlotBytes);
#pragma unroll
      for (int index = 0; index < Weights::kRuns; ++index) {
        const auto run = weights.run(index);
#pragma unroll
        for (int group = 0; group < kGroups; ++group)
          run.multiply(sums[product][kGroups == 1 ? index % 2 : group], activations[group][index]);
      }
    }
    __syncwarp();
  }
};
