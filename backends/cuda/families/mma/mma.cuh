// The portable matrix product. mma.cpp prints the problem, P, whose readers make a convolution look like a product too.
//
// A block computes a tile at a time, with its factors streaming through a ring of stages. Each warp reads the fragments
// of one slice of depth while it multiplies the slice before, even across a barrier. A block that persists starts to
// fetch its next tile before it runs the epilogue of the last.
#pragma once

#include "mma_factor.cuh"
#include "mma_finish.cuh"
#include "neighbours.cuh"

template <class P, class Epilogue>
class Product {
  using Left = Factor<P, typename P::Element, Side::left, P::kRows, P::kLeftAlongDepth>;
  using Right = Factor<P, typename P::Weight, Side::right, P::kColumns, P::kRightAlongDepth>;
  using Warp = WarpTile<P>;
  using Sums = typename Warp::Sums;
  static constexpr int kBands = Warp::kBands, kBlocks = Warp::kBlocks, kSlices = P::kChunks / 2 / P::kDepthWarps;
  static constexpr u32 kLeftBytes = P::kRows * P::kChunks * 16,
                       kStageBytes = (P::kRows + P::kColumns) * P::kChunks * 16;

 public:
  DEVICE Product(const Arguments& arguments, u8* shared) : a(arguments), shared_(shared) {}

  DEVICE void run(const Neighbours& neighbours) {
    release_next_kernel();
    wait_for_previous_kernel();
    const u32 across = (P::columns(a) + P::kColumns - 1) / P::kColumns, down = (P::rows(a) + P::kRows - 1) / P::kRows;
    const u32 tiles = across * down * P::batches(a);
    const auto start_tile = [&](u32 tile) {
      if (neighbours.backwards) tile = tiles - 1 - tile;
      start({P::batches(a) == 1 ? 0 : Index(tile / across / down), Index(tile / across % down), Index(tile % across)});
    };
    start_tile(blockIdx.x);
    if (Parts<P>::own() == 0) neighbours.prefetch_upcoming_together();
#pragma unroll 1
    for (u32 next = blockIdx.x + gridDim.x;; next += gridDim.x) {
      auto finisher = make_finisher();
      Sums sums = {};
      multiply(sums);
      const bool goes_on = P::kPersists && next < tiles;
      if (goes_on) start_tile(next);
      finisher.finish(sums, shared_);
      if (!goes_on) break;
    }
  }

 private:
  struct Fragments {
    u32 rows[kBands][4], columns[kBlocks / 2][4];
  };

  DEVICE auto make_finisher() const {
    if constexpr (P::kFinishesInRegisters) {
      return FinishInRegisters<P, Epilogue>(a, place_);
    } else {
      return FinishInSharedMemory<P, Epilogue>(a, place_);
    }
  }

  DEVICE Left left(u32 stage) const { return {shared_ + stage * kStageBytes}; }
  DEVICE Right right(u32 stage) const { return {shared_ + stage * kStageBytes + kLeftBytes}; }
  DEVICE Index step_of(Index own_step) const { return own_step * P::kParts + Parts<P>::own(); }

  template <class Term>
  DEVICE void fetch_term(Index step, u32 stage) {
    const bool wanted = step < Term::steps(a);
    left(stage).template fetch<typename Term::Left>(a, held_left_, place_.batch, place_.row_block, step, wanted);
    right(stage).template fetch<typename Term::Right>(a, held_right_, place_.batch, place_.column_block, step, wanted);
  }

  /// A convolution's shortcut is a second term, which follows the first in depth. Steps past the end fetch zeros, since
  /// a branch would keep the copies from mingling with the arithmetic.
  DEVICE void fetch(Index own_step, u32 stage) {
    const Index step = step_of(own_step), first_steps = P::Term0::steps(a);
    if constexpr (P::kTerms > 1) {
      if (step >= first_steps) return fetch_term<typename P::Term1>(step - first_steps, stage);
    }
    fetch_term<typename P::Term0>(step, stage);
  }

  DEVICE void land(u32 stage) const { left(stage).land(held_left_), right(stage).land(held_right_); }

  DEVICE void start(const Place& place) {
    place_ = place;
#pragma unroll(P::kStages <= 4 ? P::kStages : 1)
    for (int step = 0; step < P::kStages; ++step) {
      if (!kCopiesAsync && step == 1) land(0);
      if (step_of(step) < P::steps(a)) fetch(step, step);
      close_copy_group();
    }
  }

  /// Waits for the next stage, and returns the last, which everyone has now read.
  DEVICE u32 turn(u32& stage) const {
    const u32 last = stage;
    stage = stage + 1 == P::kStages ? 0 : stage + 1;
    if constexpr (!kCopiesAsync) land(stage);
    wait_for_copy_groups<P::kStages - 2>();
    __syncthreads();
    return last;
  }

  DEVICE void refill(Index step, u32 stage) {
    if constexpr (P::kRefills) fetch(step + P::kStages, stage);
    close_copy_group();
  }

  DEVICE Fragments load(u32 stage, int slice) const {
    const u32 chunk = 2 * (Warp::layer() * kSlices + slice);
    Fragments to;
#pragma unroll
    for (int m = 0; m < kBands; ++m) left(stage).load(to.rows[m], Warp::row(), 16 * m, chunk);
#pragma unroll
    for (int n = 0; n < kBlocks / 2; ++n) right(stage).load(to.columns[n], Warp::column(), 16 * n, chunk);
    return to;
  }

  /// Afterwards the ring is free.
  DEVICE void multiply(Sums& sums) {
    u32 stage = 0;
    wait_for_copy_groups<P::kStages - 1>();
    __syncthreads();
    if constexpr (P::kExact) {
#pragma unroll 1
      for (Index step = 0; step_of(step) < P::steps(a); ++step) {
        multiply_exactly(sums, left(stage), right(stage));
        refill(step, turn(stage));
      }
    } else {
      Fragments now = load(0, 0);
#pragma unroll(kSlices == 1 ? 2 : 1)
      for (Index step = 0; step_of(step) < P::steps(a); ++step) {
#pragma unroll
        for (int slice = 1; slice <= kSlices; ++slice) {
          const u32 free_stage = slice == kSlices ? turn(stage) : 0;
          const Fragments next = load(stage, slice % kSlices);
          if (slice == kSlices) refill(step, free_stage);
#pragma unroll
          for (int i = 0; i < kBands * kBlocks; ++i) {
            const int n = i / kBands,
                      m = n % 2 == 0 ? i % kBands : kBands - 1 - i % kBands;  // Turning reuses operands.
            multiply_fragments<typename P::Element>(sums[m][n], now.rows[m], now.columns[n / 2] + n % 2 * 2);
          }
          now = next;
        }
      }
    }
    wait_for_copy_groups<0>();
    __syncthreads();
  }

  /// In full FP32, which the tensor cores lack, but into the same places.
  static DEVICE void multiply_exactly(Sums& sums, Left from_left, Right from_right) {
    const u32 lane = threadIdx.x % 32;
#pragma unroll 2
    for (int chunk = 0; chunk < P::kChunks; ++chunk) {
      float4 rows[2 * kBands];
#pragma unroll
      for (int m = 0; m < 2 * kBands; ++m) rows[m] = from_left.load_floats(Warp::row() + 8 * m, lane / 4, chunk);
#pragma unroll
      for (int n = 0; n < 2 * kBlocks; ++n) {
        const float4 y = from_right.load_floats(Warp::column() + n / 2 * 8, lane % 4 * 2 + n % 2, chunk);
#pragma unroll
        for (int m = 0; m < 2 * kBands; ++m) {
          const float4 x = rows[m];
          float& sum = sums[m / 2][n / 2][m % 2 * 2 + n % 2];
          sum = fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
        }
      }
    }
  }

  const Arguments& a;
  u8* const shared_;
  Place place_;  ///< Of the tile that is being fetched.
  typename Left::Held held_left_ = {};
  typename Right::Held held_right_ = {};
};
