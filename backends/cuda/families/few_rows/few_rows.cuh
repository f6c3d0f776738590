// Up to 16 rows times one matrix, or two where the first gates the second, at the speed that memory gives the weights.
// Each block takes tiles of 16 columns in turn, and its warps share the depth. Weights go through a ring that is filled
// while earlier kernels are still running, so memory stays busy between them.
//
// Where the rows are too deep for one block to hold, `kSplit` blocks of a cluster share the depth too. They take as
// many tiles together, and each then finishes one.
#pragma once

#include "columns.cuh"

struct Feed {
  StoredWeights weights[2];
};

template <class Layer, int kStages, int kSplit = 1>
struct FewRows {
  using Weights = Columns<Layer, Layer::kHopperColumns>;
  static constexpr int kWarps = Layer::kWarps, kProducts = Layer::kProducts, kSharers = kWarps * kSplit;
  static constexpr int kTiles = (Layer::kColumns + 15) / 16, kOwnSteps = (Weights::kSteps + kSharers - 1) / kSharers;
  static constexpr int kStageBytes = kProducts * Layer::kSlotBytes;

  /// For up to eight rows, which each block works out for itself and keeps in shared memory.
  static DEVICE void run_staged(const Arguments& a, const Feed& feed) {
    FewRows own(a, feed);
    u8* staged = reinterpret_cast<u8*>(own.partials + 2 * kWarps * kProducts * own.rows * 16);
    own.stage_rows(staged);
    own.template multiply<1>(staged, Layer::kPitch);
  }

  /// More would leave the next kernel no room, so each warp holds its share of them in registers.
  static DEVICE void run_held(const Arguments& a, const Feed& feed) {
    FewRows own(a, feed);
    sync_cluster();  // Only a block that has started can be sent to.
    wait_for_previous_kernel();
    own.template multiply<2>(Layer::activations(a), Layer::row_bytes(a));
  }

  /// Goes before run_held(), so that its rows are worked out only once.
  static DEVICE void prepare(const Arguments& a) {
    if constexpr (Layer::kHasPrologue) Layer::prologue(a, a.workspace, blockIdx.x, gridDim.x);
  }

  const Arguments& a;
  const Feed& feed;
  const int rows = Layer::rows(a), lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int rank = blockIdx.x % kSplit, sharer = rank * kWarps + warp;
  u8* ring;
  float* partials;  // For this tile and the last: [2][warp][product][row][16].
  int stage = 0, next_turn = 0, next_step = 0;

  DEVICE FewRows(const Arguments& a, const Feed& feed) : a(a), feed(feed) {
    extern __shared__ __align__(1024) u8 shared[];
    release_next_kernel();
    ring = shared + warp * kStages * kStageBytes;
    partials = reinterpret_cast<float*>(shared + kWarps * kStages * kStageBytes);
#pragma unroll 1
    for (int i = 0; i < kStages; ++i) fetch();
  }

  DEVICE int tile_at(u32 turn) const { return blockIdx.x - rank + turn / kSplit * gridDim.x + turn % kSplit; }

  static DEVICE void sync_cluster() {
    if constexpr (kSplit > 1)
      asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
  }

  /// Refills the current stage, and moves on to the next.
  DEVICE void fetch() {
    const int step = next_step * kSharers + sharer, next_tile = tile_at(next_turn);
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
      ++next_turn;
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
      Layer::prologue(a, staged, 0, 1);
      wait_for_previous_kernel();  // Threads with no share of it have not waited.
      __syncthreads();
      if (Layer::kBits == 4) copy_from(staged, Layer::kPitch);
    } else {
      wait_for_previous_kernel();
      copy_from(Layer::activations(a), Layer::row_bytes(a));
    }
  }

  /// One group of eight rows from shared memory, or two from global memory. Spare lanes repeat the last row.
  template <int kGroups>
  DEVICE void multiply(const u8* x, auto pitch) {
    constexpr bool kHolds = kGroups > 1;
    // The steps whose activations are in registers. If those are not all, each is replaced as soon as it has been used.
    constexpr int kWindow = !kHolds ? 1 : 8 / Weights::kRuns < kOwnSteps ? 8 / Weights::kRuns : kOwnSteps;
    const u8* own_rows[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) own_rows[group] = x + min(8 * group + lane / 4, rows - 1) * pitch;
    uint4 window[kWindow][kGroups][Weights::kRuns];
#pragma unroll
    for (int place = 0; place < kWindow * kHolds; ++place) read(window[place], own_rows, place);
    const int row = lane / 2, floats = rows * 16;

#pragma unroll 1
    for (u32 turn = 0; tile_at(turn / kSplit * kSplit) < kTiles; ++turn) {
      const int tile = tile_at(turn / kSplit * kSplit + rank), column = 16 * tile + lane % 2 * 8;
      const bool adds_up = warp == kWarps - 1 - turn % kWarps && row < rows, is_last = turn % kSplit == kSplit - 1;
      const bool finishes = adds_up && is_last && (kSplit == 1 || tile < kTiles);
      typename Layer::Loaded loaded;
      if (finishes) loaded = Layer::load(a, row, column);

      float sums[kProducts][2][4] = {};  // One group takes turns at both, so that its products overlap.
#pragma unroll 1
      for (int first = 0; first < kOwnSteps; first += kWindow) {
#pragma unroll
        for (int place = 0; place < kWindow; ++place) {
          const int step = first + place;
          if (kOwnSteps % kWindow != 0 && step >= kOwnSteps) break;
          if (!kHolds) read(window[0], own_rows, step);
          if (step * kSharers + sharer < Weights::kSteps) multiply_step(sums, window[place]);
          if (kHolds && kWindow < kOwnSteps)
            read(window[place], own_rows, step + kWindow < kOwnSteps ? step + kWindow : place);
          fetch();
        }
      }

      float* all = partials + turn % 2 * kWarps * kProducts * floats;
#pragma unroll
      for (int i = 0; i < kProducts * kGroups * 4; ++i) {
        const int product = i / 4 / kGroups, group = i / 4 % kGroups, to = 8 * group + lane % 4 * 2 + i % 2;
        const float sum = sums[product][group][i % 4] + (kGroups == 1 ? sums[product][1][i % 4] : 0);
        if (to < rows) all[(warp * kProducts + product) * floats + 16 * to + lane / 4 + i % 4 / 2 * 8] = sum;
      }
      __syncthreads();
      float totals[kProducts][8];
      if (adds_up) add_up<kWarps>(all, totals);
      if constexpr (kSplit > 1) {
        float* const received = partials + (2 * kWarps + turn / kSplit % 2 * kSplit) * kProducts * floats;
        if (adds_up) send(totals, received + rank * kProducts * floats, turn % kSplit);
        if (is_last) sync_cluster();
        if (finishes) add_up<kSplit>(received, totals);
      }
      if (finishes) Layer::finish(a, row, column, loaded, totals);
    }
  }

  /// This lane's run of a tile, from parts that lie as [part][product][row][16].
  template <int kParts>
  DEVICE void add_up(const float* parts, float (&totals)[kProducts][8]) const {
#pragma unroll
    for (int part = 0; part < kParts * kProducts; ++part) {
      const auto partial = load_vector<8, 4, false>(parts + part * rows * 16 + 8 * lane);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        totals[part % kProducts][i] =
            part < kProducts ? partial.lanes[i] : totals[part % kProducts][i] + partial.lanes[i];
    }
  }

  /// To where `part` would be in the shared memory of the cluster's block `owner`.
  DEVICE void send(const float (&totals)[kProducts][8], float* part, u32 owner) const {
    asm("mapa.u64 %0, %0, %1;" : "+l"(part) : "r"(owner));
#pragma unroll
    for (int product = 0; product < kProducts; ++product)
      store_vector<4>(part + product * rows * 16 + 8 * lane, totals[product], true);
  }

  /// The activations for one of this warp's own steps.
  template <int kGroups>
  DEVICE void read(uint4 (&to)[kGroups][Weights::kRuns], const u8* const* own_rows, int step) const {
#pragma unroll
    for (int i = 0; i < kGroups * Weights::kRuns; ++i) {
      const int k = (step * kSharers + sharer) * Weights::kStep + Weights::start_of(i % Weights::kRuns);
      const bool is_inside = Layer::kDepth % (kSharers * Weights::kStep) == 0 || k < Layer::kDepth;
      to[i / Weights::kRuns][i % Weights::kRuns] =
          is_inside ? *reinterpret_cast<const uint4*>(own_rows[i / Weights::kRuns] + 2 * k) : uint4{};
    }
  }

  template <int kGroups>
  DEVICE void multiply_step(float (&sums)[kProducts][2][4], const uint4 (&activations)[kGroups][Weights::kRuns]) const {
    wait_for_copy_groups<kStages - 1>();
    __syncwarp();
#pragma unroll
    for (int product = 0; product < kProducts; ++product) {
      const Weights weights(ring + stage * kStageBytes + product * Layer::kSlotBytes);
#pragma unroll
      for (int index = 0; index < Weights::kRuns; ++index) {
        const auto run = weights.run(index);
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          const uint4& x = activations[group][index];
          run.multiply(sums[product][kGroups == 1 ? index % 2 : group], kGroups == 1 ? x : Weights::arrange(x));
        }
      }
    }
    __syncwarp();
  }
};
