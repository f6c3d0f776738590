// A product, and a second that mixes the columns of its result, on Hopper.
//
// A warpgroup makes 64 rows of the first result a chunk of columns at a time. Each chunk goes through its epilogue and
// then, still in registers, is the left factor of the second product. So the first result is never read back, and is
// not written either unless something else needs it.
#pragma once

#include "rows.cuh"

/// Buffers in shared memory with no thread to feed them: the last warp to leave one refills it.
template <int kCount, int kWarps>
struct SharedRing {
  u64 barriers[kCount];
  u32 leavers[kCount];

  DEVICE Barrier full(u32 turn) const { return {shared_address(barriers + turn % kCount)}; }
  DEVICE void set_up() {
    for (int i = 0; i < kCount; ++i) full(i).init(1), leavers[i] = 0;
  }
  DEVICE void wait(u32 turn) const { full(turn).wait(turn / kCount); }
  /// True for one thread, once all the warps have called it.
  DEVICE bool leave(u32 turn) {
    const u32 earlier = threadIdx.x % 32 == 0 ? atomicInc(leavers + turn % kCount, kWarps - 1) : 0;
    return uniform(earlier) == kWarps - 1 && is_elected();
  }
};

/// Starts to bring some rows of the residual, if the epilogue adds one, from memory into the L2 cache. Registers alone
/// cannot keep enough of it in flight.
template <class S>
DEVICE void prefetch_residual(const Arguments& a, Index row, Index count) {
  if constexpr (S::kResidualRowBytes > 0) {
    if (row < S::rows(a)) tma::prefetch_to_l2(S::residual(a, row), min(count, S::rows(a) - row) * S::kResidualRowBytes);
  }
}

template <class Sums, int kColumns>
struct Spots {
  Index first_row, rows;
  int first_column;

  DEVICE wgmma::Spot<Index> operator()(int piece) const {
    const Index row = first_row + Sums::row(piece);
    const int column = first_column + Sums::column(piece);
    __builtin_assume(u32(column) / Sums::kRun < kColumns / Sums::kRun);
    return {min(row, rows - 1), column, row < rows};
  }
};

/// An epilogue whose constants wait in shared memory, where they take no registers and nothing can evict them.
template <class Epilogue, int kColumns>
struct Tabled : Epilogue {
  using Constants = typename Epilogue::Constants;
  static constexpr bool kHasTable = true;
  static constexpr u32 kRuns = kColumns / Epilogue::kWidth;

  static DEVICE void fill(const Arguments& a) {
    for (u32 run = threadIdx.x; run < kRuns; run += blockDim.x)
      entry(run) = Epilogue::constants(a, run * Epilogue::kWidth);
  }
  static DEVICE Constants constants(const Arguments&, u32 column) { return entry(column / Epilogue::kWidth); }

 private:
  /// Neighbouring entries start in different banks.
  static DEVICE Constants& entry(u32 run) {
    __shared__ uint4 table[kRuns][sizeof(Constants) / 16 | 1];
    return *reinterpret_cast<Constants*>(table[run]);
  }
};

template <class S, class FirstEpilogue, class SecondEpilogue>
DEVICE void chain(const Arguments& a, const ProductFeed& feed) {
  using Next = typename S::Next;
  using First = Tabled<FirstEpilogue, S::kColumns>;
  using Second = Tabled<SecondEpilogue, Next::kColumns>;
  using Middle = typename Next::Element;
  using Sums = wgmma::Sums<S, 1, S::kTileColumns>;
  using NextSums = wgmma::Sums<Next, 1, Next::kColumns>;
  constexpr int kChunks = S::kColumns / S::kTileColumns, kRows = 64 * S::kGroups;
  constexpr int kInputStep = 64 * S::kRowBytes, kInputBytes = S::kSteps * kInputStep;
  constexpr int kWeightStep = S::kTileColumns * S::kRowBytes, kFirstBytes = S::kSteps * kWeightStep;
  constexpr int kChunkBytes = S::kTileColumns * sizeof(Middle), kRunWords = S::kRun * sizeof(Middle) / 4;
  constexpr int kNextBytes = kChunkBytes * Next::kColumns, kStageBytes = kFirstBytes + kNextBytes;
  constexpr bool kWeightsStay = S::kStages == kChunks;

  __shared__ SharedRing<S::kStages, 4 * S::kGroups> weights;
  __shared__ SharedRing<S::kInputs, 4> all_inputs[S::kGroups];
  release_next_kernel();
  const int warp = warp_number(), group = warp / 4;
  auto& inputs = all_inputs[group];
  const u32 weights_start = aligned_shared_memory();
  const u32 inputs_start = weights_start + S::kStages * kStageBytes + group * S::kInputs * kInputBytes;
  const Index rows = S::rows(a);
  const u32 tiles = u32((rows + kRows - 1) / kRows), own_tiles = (tiles - blockIdx.x + gridDim.x - 1) / gridDim.x;

  const auto first_row = [&](u32 count) {
    const u32 index = blockIdx.x + count * gridDim.x;
    return Index(feed.neighbours.backwards ? tiles - 1 - index : index) * kRows + 64 * group;
  };
  const auto load_weights = [&](u32 turn) {
    if (turn >= own_tiles * kChunks) return;
    const u32 to = weights_start + turn % S::kStages * kStageBytes, chunk = turn % kChunks;
    weights.full(turn).arrive_expecting(kStageBytes);
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      const char* from = feed.weights + step * S::kPackedColumns * S::kRowBytes + chunk * kWeightStep;
      tma::load(to + step * kWeightStep, from, kWeightStep, weights.full(turn));
    }
    tma::load(to + kFirstBytes, feed.next_weights + chunk * kNextBytes, kNextBytes, weights.full(turn));
  };
  const auto load_input = [&](u32 count) {
    if (count >= own_tiles) return;
    const RowLoader<S> loader(a, feed, min(first_row(count), rows - 1));
    inputs.full(count).arrive_expecting(kInputBytes);
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      loader.load(inputs_start + count % S::kInputs * kInputBytes + step * kInputStep, step, inputs.full(count));
    }
  };
  const auto spots = [&](u32 count, int column) { return Spots<Sums, S::kColumns>{first_row(count), rows, column}; };

  if (warp == 0 && is_elected()) {
    tma::prefetch(feed.sources[0]);
    weights.set_up();
    for (auto& ring : all_inputs) ring.set_up();
    publish_barriers();
    for (int turn = 0; turn < S::kStages; ++turn) load_weights(turn);
  }
  First::fill(a);
  Second::fill(a);
  __syncthreads();
  wait_for_previous_kernel();
  if (warp % 4 == 0 && is_elected()) {
    for (int count = 0; count < S::kInputs; ++count) load_input(count);
  }

  constexpr int kSpareRegisters = S::kRegisters - S::kTileColumns / 2 - Next::kColumns / 2 - 40;
  wgmma::Finisher<First, Sums, kSpareRegisters> finisher;
  finisher.fetch(a, 0, spots(0, 0));
#pragma unroll 1
  for (u32 count = 0; count < own_tiles; ++count) {
    const u64 input = wgmma::matrix<S::kRowBytes>(inputs_start + count % S::kInputs * kInputBytes);
    NextSums next_sums;
    inputs.wait(count);
#pragma unroll 1
    for (u32 chunk = 0; chunk < kChunks; ++chunk) {
      const u32 turn = kWeightsStay ? chunk : count * kChunks + chunk,
                stage = weights_start + turn % S::kStages * kStageBytes;
      const bool is_last = chunk == kChunks - 1;
      // Any sooner, and the results that stream through the cache would push it out again.
      if (is_last && count + 1 < own_tiles && warp % 4 == 1 && is_elected())
        prefetch_residual<S>(a, first_row(count + 1), 64);
      Sums sums;
      weights.wait(turn);
      wgmma::begin();
#pragma unroll
      for (int k = 0; k < S::kSteps * S::kRowBytes; k += 32) {
        const int step = k / S::kRowBytes, within = k % S::kRowBytes;
        S::mma(sums.values[0], wgmma::advance(input, step * kInputStep + within),
               wgmma::advance(wgmma::matrix<S::kRowBytes>(stage), step * kWeightStep + within), k > 0);
      }
      wgmma::commit();
      wgmma::wait<0>();
      sums.settle();
      if (is_last && inputs.leave(count)) load_input(count + S::kInputs);

      u32 factors[kChunkBytes / 32][4];
      const int column = chunk * S::kTileColumns;
      finisher.finish(a, sums, spots(count, column), [&](int piece, const auto&, const float* run) {
#pragma unroll
        for (int i = 0; i < kRunWords; ++i) {
          factors[(piece / 2 * kRunWords + i) / 2][i % 2 * 2 + piece % 2] =
              kSame<Middle, float> ? to_tf32(run[i]) : pack_word<Middle>(run + 4 / sizeof(Middle) * i);
        }
      });
      const int next_column = is_last ? 0 : column + S::kTileColumns;
      finisher.fetch(a, next_column, spots(min(count + is_last, own_tiles - 1), next_column));

#pragma unroll
      for (int i = 0; i < kChunkBytes / 8; ++i) asm volatile("" : "+r"(factors[i / 4][i % 4])::"memory");
      wgmma::begin();
#pragma unroll
      for (int k = 0; k < kChunkBytes; k += 32) {
        const int within = k % Next::kRowBytes;
        const u64 right =
            wgmma::advance(wgmma::matrix<Next::kRowBytes>(stage + kFirstBytes), (k - within) * Next::kColumns + within);
        Next::mma(next_sums.values[0], factors[k / 32], right, chunk + k > 0);
      }
      wgmma::commit();
      wgmma::wait<0>();
      next_sums.settle();
      if (!kWeightsStay && weights.leave(turn)) load_weights(turn + S::kStages);
    }
    if (threadIdx.x == 0 && count + 1 == own_tiles) feed.neighbours.prefetch_upcoming();
    wgmma::Finisher<Second, NextSums, S::kTileColumns / 2> next_finisher;
    const Spots<NextSums, Next::kColumns> next_spots{first_row(count), rows, 0};
    next_finisher.fetch(a, 0, next_spots);
    next_finisher.finish(a, next_sums, next_spots);
  }
}
