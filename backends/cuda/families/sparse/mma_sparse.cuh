// A matrix product or convolution with 2:4 sparse weights, by mma.sp. A block computes one tile, and each four of its
// warps a band of the rows for a block of the columns. Activations are gathered as mma.cuh gathers them.
#pragma once

#include "mma_factor.cuh"
#include "neighbours.cuh"
#include "sparse_sums.cuh"

// Later GPUs run the instruction at full speed only if it promises what the packing gives anyway.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1205
#define MMA_SP "mma.sp::ordered_metadata.sync.aligned."
#else
#define MMA_SP "mma.sp.sync.aligned."
#endif

/// Adds 16 columns of weights times 64 bytes of 8 rows.
template <class Element, int kSelector>
DEVICE void multiply_sparse(auto* sums, const u32 (&weights)[4], const u32 (&input)[4], u32 metadata) {
#define MMA(kind, sum)                                                                                    \
  asm(MMA_SP kind " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, %13;"  \
      : sum(sums[0]), sum(sums[1]), sum(sums[2]), sum(sums[3])                                            \
      : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "r"(input[0]), "r"(input[1]), \
        "r"(input[2]), "r"(input[3]), "r"(metadata), "n"(kSelector))
  if constexpr (kSame<Element, Half>) {
    MMA("m16n8k32.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (kSame<Element, BFloat16>) {
    MMA("m16n8k32.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (kSame<Element, u8>) {
    MMA("m16n8k64.row.col.s32.s8.u8.s32", "+r");
  } else {
    MMA("m16n8k64.row.col.s32.s8.s8.s32", "+r");
  }
#undef MMA
}

template <class P, class Epilogue>
class MmaSparse {
  using Element = typename P::Element;
  using Block = SparseBlock<Element>;
  using Input = Factor<P, Element, Side::left, P::kRows, true>;
  static constexpr int kWarpRows = P::kRows / P::kBands, kTileColumns = P::kGroups * Block::kColumns;
  static constexpr int kWeightBytes = P::kGroups * Block::kBytes, kStageBytes = Input::kBytes + kWeightBytes;
  static constexpr int kColumnBlocks = (P::kColumns + Block::kColumns - 1) / Block::kColumns;
  static constexpr int kColumnTiles = (P::kColumns + kTileColumns - 1) / kTileColumns;
  using Finisher = SparseFinisher<P, Epilogue, kWarpRows, 32>;
  using Sums = typename P::Sum[2][kWarpRows / 2];
  static_assert(P::kRows <= P::kThreads);

  struct Spot {
    Index row;
    bool wanted;
  };

 public:
  DEVICE MmaSparse(const Arguments& arguments, u8* shared, const u8* weights, u32 tile)
      : a(arguments), shared_(shared), weights_(weights), down_(tile / kColumnTiles), across_(tile % kColumnTiles) {}

  DEVICE void run(const Neighbours& neighbours) const {
    release_next_kernel();
    wait_for_previous_kernel();
#pragma unroll
    for (int step = 0; step < P::kStages - 1; ++step) fetch(step, step);
    neighbours.prefetch_upcoming_together();
    typename Finisher::Row own_row;
    if (Finisher::kHasRowTable && threadIdx.x < P::kRows) own_row = Epilogue::row(a, 0, spot_at(threadIdx.x).row);

    Sums sums = {};
    u32 stage = 0, free_stage = P::kStages - 1;
#pragma unroll 1
    for (int step = 0; step < P::kSteps; ++step) {
      wait_for_copy_groups<P::kStages - 2>();
      __syncthreads();
      fetch(step + P::kStages - 1, free_stage);
      multiply_half<0>(sums, stage);
      multiply_half<1>(sums, stage);
      free_stage = stage;
      stage = stage + 1 == P::kStages ? 0 : stage + 1;
    }

    const auto spot_of = [&](int row) { return spot_at(first_row() + row); };
    Finisher finisher(a, across_ * kTileColumns + group() * Block::kColumns + Block::first_column(), spot_of);
    auto* table = reinterpret_cast<typename Finisher::Row*>(shared_);
    if constexpr (Finisher::kHasRowTable) {
      __syncthreads();
      if (threadIdx.x < P::kRows) table[threadIdx.x] = own_row;
      __syncthreads();
    }
    finisher.finish(sums, table + first_row(), spot_of);
  }

 private:
  static DEVICE u32 group() { return threadIdx.x / 128 % P::kGroups; }
  static DEVICE u32 first_row() { return threadIdx.x / 128 / P::kGroups % P::kBands * kWarpRows; }

  DEVICE Spot spot_at(int row_in_tile) const {
    const Index row = down_ * P::kRows + row_in_tile;
    return P::kRowsFit ? Spot{row, true} : Spot{min(row, P::rows(a) - 1), row < P::rows(a)};
  }

  DEVICE void fetch(int step, u32 stage) const {
    if (step < P::kSteps) {
      const Input input{shared_ + stage * kStageBytes};
      typename Input::Held unused;
      if (P::kMainSteps == P::kSteps || step < P::kMainSteps) {
        input.template fetch<typename P::Main>(a, unused, 0, down_, step, true);
      } else {
        input.template fetch<typename P::Shortcut>(a, unused, 0, down_, step - P::kMainSteps, true);
      }
      const u8* from = weights_ + (u64(step) * kColumnBlocks + across_ * P::kGroups) * Block::kBytes + 16 * threadIdx.x;
      const u32 to = shared_address(input.memory) + Input::kBytes + 16 * threadIdx.x;
#pragma unroll
      for (int first = 0; first < kWeightBytes; first += 16 * P::kThreads) {
        if (first + 16 * P::kThreads <= kWeightBytes || first + 16 * threadIdx.x < kWeightBytes)
          copy_async<16>(to + first, from + first, 16);
      }
    }
    close_copy_group();
  }

  template <int kHalf>
  DEVICE void multiply_half(Sums& sums, u32 stage) const {
    const Input input{shared_ + stage * kStageBytes};
    const u8* block = input.memory + Input::kBytes + group() * Block::kBytes;
    const auto metadata = *reinterpret_cast<const typename Block::Metadata*>(block + Block::metadata_offset());
    u32 weights[2][4];
#pragma unroll
    for (int slab = 0; slab < 2; ++slab) {
      load_fragment<Side::left, true>(weights[slab], Tile<128, Block::kKeptBytes / 16>{shared_address(block)},
                                      64 * slab + threadIdx.x % 128 / 32 * 16, 2 * kHalf);
    }
#pragma unroll
    for (int row = 0; row < kWarpRows; row += 8) {
      u32 rows[4];
      load_matrices(rows, input.tile().at(threadIdx.x % 8, threadIdx.x % 32 / 8, first_row() + row, 4 * kHalf));
#pragma unroll
      for (int slab = 0; slab < 2; ++slab) {
        multiply_sparse<Element, Block::selector(kHalf)>(sums[slab] + row / 2, weights[slab], rows,
                                                         metadata.word(slab, kHalf));
      }
    }
  }

  const Arguments& a;
  u8* const shared_;
  const u8* const weights_;
  const Index down_;
  const int across_;
};
