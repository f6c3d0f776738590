// A shallow product, and a second that mixes the columns of its result, with mma.sync. mma_chain.cpp prints P.
//
// A warp keeps its rows of the left factor in registers, and makes the first result a group of 32 columns at a time.
// Each group goes through its epilogue and then, still in registers, is the left factor of the second product. So only
// weights pass through shared memory. Any order along the depth will do, so a lane takes neighbouring words of both
// factors.
#pragma once

#include "mma_factor.cuh"
#include "mma_finish.cuh"
#include "neighbours.cuh"

template <class P, class Epilogue, class NextEpilogue>
class Chain {
  using Next = typename P::Next;
  using Element = typename P::Element;
  using Middle = typename Next::Element;
  /// A stage has one of the first for each step of the depth, and one of the second for each group.
  using Weights = Factor<P, typename P::Weight, Side::right, P::kColumns, true>;
  using NextWeights = Factor<Next, typename Next::Weight, Side::right, Next::kColumns, true>;
  using Warp = WarpTile<P>;
  static constexpr int kBands = Warp::kBands, kLines = 2 * kBands, kGroups = P::kColumns / 32;
  static constexpr int kRunWords = 2 * sizeof(Middle);
  static constexpr u32 kFirstBytes = P::kSteps * Weights::kBytes,
                       kStageBytes = kFirstBytes + kGroups * NextWeights::kBytes;

 public:
  DEVICE Chain(const Arguments& arguments, u8* shared, const Neighbours& neighbours)
      : a(arguments),
        shared_(shared),
        place_{0, Index(neighbours.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x), 0} {}

  DEVICE void run(const Neighbours& neighbours) {
    release_next_kernel();
#pragma unroll
    for (int turn = 0; turn < P::kStages - 1; ++turn) fetch_weights(turn);
    wait_for_previous_kernel();
    read_rows();
#pragma unroll
    for (int group = 0; group < kGroups; ++group) load_for_epilogue(group, 32 * group);
    constants_ = Epilogue::constants(a, 8 * quarter_);
#pragma unroll
    for (int line = 0; line < kLines; ++line) rows_[line] = Epilogue::row(a, 0, first_.row_at(y_of(line)));
    neighbours.prefetch_upcoming_together();

    RowValues<Next, NextEpilogue> next_rows;
    next_rows.find(a, place_);
    FinishInRegisters<Next, NextEpilogue> finisher(a, place_, next_rows);
    typename WarpTile<Next>::Sums next_sums = {};
#pragma unroll 1
    for (u32 turn = 0; turn < P::kTurns; ++turn) {
      wait_for_copy_groups<P::kStages - 2>();
      __syncthreads();
      fetch_weights(turn + P::kStages - 1);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        typename P::Sum sums[kBands][4][4] = {};
#pragma unroll
        for (int step = 0; step < P::kSteps; ++step)
          multiply<Element>(sums, left_[step], weights(turn, step), 32 * group);
        u32 middle[kBands][kRunWords / 2][4];
        finish(middle, sums, group, turn * P::kColumns + 32 * group);
        multiply<Middle>(next_sums, middle, next_weights(turn, group), 0);
      }
    }
    finisher.finish(next_sums, shared_);
  }

 private:
  DEVICE int y_of(int line) const { return 8 * line + threadIdx.x % 32 / 4; }
  DEVICE u8* stage_of(u32 turn) const { return shared_ + turn % P::kStages * kStageBytes; }
  DEVICE Weights weights(u32 turn, int step) const { return {stage_of(turn) + step * Weights::kBytes}; }
  DEVICE NextWeights next_weights(u32 turn, int group) const {
    return {stage_of(turn) + kFirstBytes + group * NextWeights::kBytes};
  }

  /// Calls `visit(term, step, own_step)`. A convolution's shortcut is a second term.
  static DEVICE void for_each_step(auto visit) {
#pragma unroll
    for (int step = 0; step < P::kMainSteps; ++step) visit(typename P::Term0(), step, step);
    if constexpr (P::kTerms > 1) {
#pragma unroll
      for (int step = P::kMainSteps; step < P::kSteps; ++step) visit(typename P::Term1(), step, step - P::kMainSteps);
    }
  }

  template <class Reader, class Tile>
  DEVICE void copy(Tile to, Index block, Index step) const {
    typename Tile::Held held;
    to.template fetch<Reader>(a, held, 0, block, step, true);
    if constexpr (!kCopiesAsync) to.land(held);
  }

  DEVICE void fetch_weights(u32 turn) const {
    if (turn < P::kTurns) {
      for_each_step(
          [&]<class Term>(Term, int step, int own) { copy<typename Term::Right>(weights(turn, step), turn, own); });
#pragma unroll
      for (int group = 0; group < kGroups; ++group)
        copy<typename Next::Right>(next_weights(turn, group), 0, turn * kGroups + group);
    }
    close_copy_group();
  }

  /// Puts a word of a line's run in its place among the fragments.
  template <class Type>
  static DEVICE void put(auto& fragments, int line, int word, u32 value) {
    fragments[line / 2][word / 2][word % 2 * 2 + line % 2] = as_multiplied<Type>(value);
  }

  DEVICE void read_rows() {
    for_each_step([&]<class Term>(Term, int step, int own) {
      using Reader = typename Term::Left;
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        const auto located =
            locate<Reader>(a, Index(0), first_.first_row + y_of(0), 8 * line, Index(4 * own + quarter_));
        const uint4 chunk = read_chunk<Element, Reader>(a, located);
        EACH_LANE(4) put<Element>(left_[step], line, lane, (&chunk.x)[lane]);
      }
    });
  }

  template <class Type, int kBlocks, int kSlices>
  DEVICE void multiply(auto (&sums)[kBands][kBlocks][4], const u32 (&left)[kBands][kSlices][4], auto right,
                       int first_column) const {
#pragma unroll
    for (int n = 0; n < kBlocks; ++n) {
      auto words = right.template load_words<2 * kSlices>(first_column + 8 * n);
      EACH_LANE(2 * kSlices) words.lanes[lane] = as_multiplied<Type>(words.lanes[lane]);
#pragma unroll
      for (int i = 0; i < kSlices * kBands; ++i)
        multiply_fragments<Type>(sums[i % kBands][n], left[i % kBands][i / kBands], words.lanes + i / kBands * 2);
    }
  }

  DEVICE void load_for_epilogue(int group, Index column) {
#pragma unroll
    for (int line = 0; line < kLines; ++line)
      loaded_[group][line] = Epilogue::load(a, 0, first_.row_at(y_of(line)), column + 8 * quarter_);
  }

  /// Afterwards it fetches what the epilogue will need next in the same registers.
  DEVICE void finish(auto& middle, const auto& sums, int group, Index column) {
    __builtin_assume(u32(column + 8 * quarter_) / 8 < P::kTurns * P::kColumns / 8);
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      float run[8];
      EACH_LANE(8) run[lane] = sums[line / 2][lane / 2][line % 2 * 2 + lane % 2];
      first_.store(y_of(line), column + 8 * quarter_, loaded_[group][line], constants_, rows_[line], run);
      EACH_LANE(kRunWords) put<Middle>(middle, line, lane, pack_word<Middle>(run + 4 / sizeof(Middle) * lane));
    }
    load_for_epilogue(group, column + P::kColumns);
    constants_ = Epilogue::constants(a, column + 32 + 8 * quarter_);
  }

  const Arguments& a;
  u8* const shared_;
  const Place place_;
  const Finish<P, Epilogue> first_{a, place_};
  const int quarter_ = threadIdx.x % 4;
  u32 left_[P::kSteps][kBands][2][4];
  typename Epilogue::Loaded loaded_[kGroups][kLines];
  typename Epilogue::Constants constants_;
  typename Epilogue::Row rows_[kLines];
};
