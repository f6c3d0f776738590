// The portable matrix product. mma.cpp prints the problem, P, whose readers make a convolution look like a product too.
//
// A block computes a tile at a time, with its factors streaming through a ring of stages. Each warp reads its next
// fragments while it multiplies those before, even across a barrier. A block that persists starts to fetch its next
// tile before it runs the epilogue of the last.
#pragma once

#include "mma_left.cuh"
#include "neighbours.cuh"

template <class P, class Epilogue>
class Product {
  using Left = LeftFactor<P>;
  using Starts = typename Left::Starts;
  using Right = Factor<P, typename P::Weight, Side::right, P::kColumns, P::kRightAlongDepth>;
  using Warp = WarpTile<P>;
  using Sums = typename Warp::Sums;
  static constexpr int kBands = Warp::kBands, kBlocks = Warp::kBlocks, kPairs = kBlocks / 2;
  static constexpr int kTapSlices = P::kChunks / 2 / P::kDepthWarps, kSlices = P::kTaps * kTapSlices;
  static constexpr u32 kStageBytes = Left::kBytes + P::kTaps * Right::kBytes;
  /// The stages that start() fills.
  static constexpr int kFirstStages = P::kIsLean ? P::kStages - 1 : P::kStages;
  /// Nothing hides the wait for a lone block's RowValues. So it makes them in the stage that is still free, and takes
  /// tiles that are side by side, which have the same.
  static constexpr bool kSharesRows = P::kIsLean && RowValues<P, Epilogue>::kExist;
  static constexpr bool kKeepsRows = kSharesRows && P::kPersists;

 public:
  DEVICE Product(const Arguments& arguments, u8* shared) : a(arguments), shared_(shared) {}

  DEVICE void run(const Neighbours& neighbours) {
    release_next_kernel();
    wait_for_previous_kernel();
    const Index rows = P::rows(a) - (P::kHasSpareRows ? Index(*P::spare_rows(a)) : 0);
    const u32 across = (P::columns(a) + P::kColumns - 1) / P::kColumns, down = (rows + P::kRows - 1) / P::kRows;
    const u32 tiles = across * down * P::batches(a);
    const auto start_tile = [&](u32 tile) {
      if (neighbours.backwards) tile = tiles - 1 - tile;
      start({P::batches(a) == 1 ? 0 : Index(tile / across / down), Index(tile / across % down), Index(tile % across)});
    };
    const u32 share = tiles / gridDim.x, longer = tiles % gridDim.x, stride = kKeepsRows ? 1 : gridDim.x;
    const u32 first = kKeepsRows ? blockIdx.x * share + min(blockIdx.x, longer) : blockIdx.x;
    const u32 end = kKeepsRows ? first + share + (blockIdx.x < longer) : tiles;
    if (P::kHasSpareRows && first >= end) return;
    start_tile(first);
    if (Parts<P>::own() == 0) neighbours.prefetch_upcoming_together();
#pragma unroll 1
    for (u32 tile = first;; tile += stride) {
      auto finisher = make_finisher(!kKeepsRows || tile == first || tile % across == 0);
      Sums sums = {};
      multiply(sums);
      const bool goes_on = P::kPersists && tile + stride < end;
      if (goes_on) start_tile(tile + stride);
      finisher.finish(sums, shared_);
      if (!goes_on) break;
    }
  }

 private:
  struct Fragments {
    u32 rows[kBands][4], columns[kPairs][4];
  };

  DEVICE auto make_finisher(bool has_new_rows) {
    if constexpr (P::kFinishesInRegisters) {
      if constexpr (!kSharesRows) {
        rows_.find(a, place_);
      } else if (has_new_rows) {
        rows_.find_together(a, place_, left(kFirstStages).memory);
      }
      return FinishInRegisters<P, Epilogue>(a, place_, rows_);
    } else {
      return FinishInSharedMemory<P, Epilogue>(a, place_);
    }
  }

  DEVICE Left left(u32 stage) const { return {{shared_ + stage * kStageBytes}}; }
  DEVICE Right right(u32 stage, int tap = 0) const {
    return {shared_ + stage * kStageBytes + Left::kBytes + tap * Right::kBytes};
  }
  DEVICE Index step_of(Index own_step) const { return own_step * P::kParts + Parts<P>::own(); }

  template <class Term>
  DEVICE void fetch_left(Index step, u32 stage) {
    left(stage).template fetch<typename Term::Left>(a, held_left_, place_.batch, place_.row_block, step,
                                                    step < Term::steps(a));
  }

  template <class Term>
  DEVICE void fetch_right(Index step, u32 stage) {
#pragma unroll
    for (int tap = 0; tap < P::kTaps; ++tap) {
      // The depth runs through all the channels of one tap before the next.
      const Index own = step + (expr::divide(step, Index(P::kTapSteps)) * (P::kTaps - 1) + tap) * P::kTapSteps;
      right(stage, tap)
          .template fetch<typename Term::Right>(a, held_right_[tap], place_.batch, place_.column_block, own,
                                                step < Term::steps(a));
    }
  }

  template <class Term>
  DEVICE void fetch_term(Index step, u32 stage) {
    fetch_left<Term>(step, stage);
    fetch_right<Term>(step, stage);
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

  DEVICE void land(u32 stage) const {
    left(stage).land(held_left_);
#pragma unroll
    for (int tap = 0; tap < P::kTaps; ++tap) right(stage, tap).land(held_right_[tap]);
  }

  DEVICE void start(const Place& place) {
    place_ = place;
#pragma unroll(P::kStages <= 4 ? kFirstStages : 1)
    for (int step = 0; step < kFirstStages; ++step) {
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

  /// A slice's fragments for one pair of blocks of columns, and with the first pair those of the rows.
  DEVICE void load(Fragments& to, const Starts& starts, u32 stage, int slice, int pair) const {
    const int tap = slice / kTapSlices;
    const u32 chunk = 2 * (Warp::layer() * kTapSlices + slice % kTapSlices);
#pragma unroll
    for (int m = 0; m < (pair == 0 ? kBands : 0); ++m) left(stage).load(to.rows[m], starts, m, tap, chunk);
    right(stage, tap).load(to.columns[pair], Warp::column(), 16 * pair, chunk);
  }

  static DEVICE void multiply_pair(Sums& sums, const Fragments& from, int pair) {
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      const int half = i / kBands, m = half == 0 ? i : 2 * kBands - 1 - i;  // Turning reuses operands.
      multiply_fragments<typename P::Element>(sums[m][2 * pair + half], from.rows[m], from.columns[pair] + 2 * half);
    }
  }

  /// Afterwards the ring is free.
  DEVICE void multiply(Sums& sums) {
    const Starts starts(a, place_.row_block);
    wait_for_copy_groups<kFirstStages - 1>();
    __syncthreads();
    if constexpr (P::kExact) {
      u32 stage = 0;
#pragma unroll 1
      for (Index step = 0; step_of(step) < P::steps(a); ++step) {
        multiply_exactly(sums, left(stage), right(stage));
        refill(step, turn(stage));
      }
    } else if constexpr (P::kIsLean) {
      multiply_leanly(sums, starts);
    } else {
      multiply_by_slices(sums, starts);
    }
    wait_for_copy_groups<0>();
    __syncthreads();
  }

  /// Loads a whole slice at once, and refills a stage as soon as it is free, which hides the most latency.
  DEVICE void multiply_by_slices(Sums& sums, const Starts& starts) {
    u32 stage = 0;
    Fragments now, next;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) load(now, starts, 0, 0, pair);
#pragma unroll(kSlices == 1 ? 2 : 1)
    for (Index step = 0; step_of(step) < P::steps(a); ++step) {
#pragma unroll
      for (int slice = 1; slice <= kSlices; ++slice) {
        const u32 free_stage = slice == kSlices ? turn(stage) : 0;
#pragma unroll
        for (int pair = 0; pair < kPairs; ++pair) load(next, starts, stage, slice % kSlices, pair);
        if (slice == kSlices) refill(step, free_stage);
#pragma unroll
        for (int pair = 0; pair < kPairs; ++pair) multiply_pair(sums, now, pair);
        now = next;
      }
    }
  }

  /// Loads each pair just before its turn, which leaves room for half as many sums again. Copies share one queue with
  /// those loads, so the factors' are made apart, where they hold none up for long. There is only one term.
  DEVICE void multiply_leanly(Sums& sums, const Starts& starts) {
    static_assert(kSlices > 1);
    u32 stage = 0, free_stage = P::kStages - 1;
    Fragments slices[kSlices + 1];
    load(slices[0], starts, 0, 0, 0);
#pragma unroll 1
    for (Index step = 0; step_of(step) < P::steps(a); ++step) {
#pragma unroll
      for (int i = 0; i < kSlices * kPairs; ++i) {
        const int next = i + 1;
        if (next == kSlices * kPairs) close_copy_group(), free_stage = turn(stage);
        load(slices[next / kPairs], starts, stage, next / kPairs % kSlices, next % kPairs);
        if (i == 0) fetch_left<typename P::Term0>(step_of(step + kFirstStages), free_stage);
        if (next == kPairs) fetch_right<typename P::Term0>(step_of(step + kFirstStages), free_stage);
        multiply_pair(sums, slices[i / kPairs], i % kPairs);
      }
      slices[0] = slices[kSlices];
    }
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
  RowValues<P, Epilogue> rows_;
  typename Left::Held held_left_ = {};
  typename Right::Held held_right_[P::kTaps] = {};
};
