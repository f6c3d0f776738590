// softmax(scale q k' + bias) v with mma.sync, without ever storing the scores. attention.cpp prints P.
//
// A block takes some queries of one head, and streams that head's keys and values through a ring in shared memory.
// Each warp keeps a running softmax for its rows. Where there are too few rows to fill the GPU, P::kSplits warps share
// the same rows, take different keys and merge their results. Where there are too few heads as well, so do P::kParts
// blocks.
#pragma once

#include "attention_rows.cuh"

template <class P>
class Attention {
  using Element = typename P::Element;
  static constexpr int kRowTiles = P::kRowTiles;
  using Rows = AttentionRows<P, kRowTiles>;
  static constexpr int kRows = 16 * kRowTiles * P::kRowWarps, kThreads = 32 * P::kRowWarps * P::kSplits;
  static constexpr int kSpan = P::kKeys * P::kSplits;  // The keys in one stage of the ring.
  static constexpr int kValueBlocks = P::kValueDepth / 8;
  static constexpr bool kIsTf32 = kSame<Element, float>;
  /// With one stage, values are fetched while the keys are in use, and the next keys while the values are.
  static constexpr bool kAlternates = P::kStages == 1;
  template <int kCount, int kDepth>
  using Store = Panels<kCount, kDepth * sizeof(Element) / 2>;

 public:
  DEVICE Attention(const Arguments& arguments, u8* shared) : a(arguments), shared_(shared) {}

  DEVICE void run() {
    release_next_kernel();
    clear(rows_.sums);
    wait_for_previous_kernel();
    rows_.sequence = Sequence<P>::of(a, head_);
    if (P::kPacksQueries && first_row_ >= rows_.sequence.length) return;
    for_each_chunk<kRows, P::kDepth / kPerChunk<Element>, kThreads>([&](int row, int chunk, int more) {
      if (steps() == 0) return;
      using Query = typename P::Query;
      fill_chunk<Element, Query>(a, queries_.at(row, chunk, more),
                                 find<Query, P::kPacksQueries>(first_row_ + row, more, chunk));
    });
#pragma unroll
    for (int step = 0; step < P::kStages - 1; ++step) fetch(step, step);
    if constexpr (kAlternates) fetch_alone<typename P::Key, P::kDepth>(keys_, 0);

    constexpr bool kEndsShort = P::kLastKeys < P::kKeys;
#pragma unroll 1
    for (Index step = 0; step < steps() - kEndsShort; ++step) advance<P::kKeys, P::kKeysAreRagged && !kEndsShort>(step);
    if constexpr (kEndsShort) advance<P::kLastKeys, P::kKeysAreRagged>(steps() - 1);

    rows_.add_up_totals();
    if constexpr (P::kSplits > 1) merge_splits();
    if (split_ > 0 || !has_rows()) return;
    if constexpr (P::kParts > 1) return rows_.store_part(blockIdx.y);
    // The warp has finished with its queries.
    rows_.store([&](u32 row, u32 chunk, u32 more_rows, u32 more_chunks) {
      return shared_ + decltype(queries_){0}.at(row, chunk, warp_row_ + more_rows, more_chunks);
    });
  }

 private:
  /// The parts take spans of keys in turn.
  DEVICE Index steps() const {
    const Index keys = P::kPacksKeys ? rows_.sequence.length : keys_in_sight<P>(a, head_, first_row_ + kRows);
    const Index spans = (keys + kSpan - 1) / kSpan;
    return (spans + P::kParts - 1 - part()) / P::kParts;
  }
  static DEVICE Index part() { return P::kParts > 1 ? blockIdx.y : 0; }
  static DEVICE Index first_key_of(Index step) { return (step * P::kParts + part()) * kSpan; }
  DEVICE bool has_rows() const {
    return !(P::kQueriesAreRagged || P::kPacksQueries) || first_row_ + Index(warp_row_) < rows_.sequence.queries(a);
  }

  template <class Reader, bool kIsPacked>
  DEVICE auto find(Index token, int more, int chunk) const {
    const auto [start, length] = rows_.sequence;
    return locate<Reader>(a, head_, kIsPacked ? start + token : token, more, chunk,
                          !kIsPacked || token + more < length);
  }

  template <int kBlocks>
  static DEVICE void clear(float (&values)[kRowTiles][kBlocks][4]) {
#pragma unroll
    for (int i = 0; i < kRowTiles * kBlocks * 4; ++i) values[i / 4 / kBlocks][i / 4 % kBlocks][i % 4] = 0;
  }

  template <class Reader, int kDepth>
  DEVICE void fetch_into(auto ring, Index step, u32 stage) {
    for_each_chunk<kSpan, kDepth / kPerChunk<Element>, kThreads>([&](int row, int chunk, int more) {
      if (P::kRingRows % kSpan != 0 && stage * kSpan + row + more >= P::kRingRows) return;
      fill_chunk<Element, Reader>(a, ring.at(row, chunk, stage * kSpan + more),
                                  find<Reader, P::kPacksKeys>(first_key_of(step) + row, more, chunk));
    });
  }

  DEVICE void fetch(Index step, u32 stage) {
    if (step < steps()) {
      fetch_into<typename P::Key, P::kDepth>(keys_, step, stage);
      fetch_into<typename P::Value, P::kValueDepth>(values_, step, stage);
    }
    close_copy_group();
  }

  template <class Reader, int kDepth>
  DEVICE void fetch_alone(auto ring, Index step) {
    if (step < steps()) fetch_into<Reader, kDepth>(ring, step, 0);
    close_copy_group();
  }

  static DEVICE void wait_for_stage() {
    wait_for_copy_groups<kAlternates ? 0 : P::kStages - 2>();
    __syncthreads();
  }

  /// Takes in kCount more keys, of which some may lie past the end if kRagged.
  template <int kCount, bool kRagged>
  DEVICE void advance(Index step) {
    const Index first_key = first_key_of(step) + split_ * P::kKeys;
    typename Rows::template Biases<kCount> biases;
    rows_.template load<kRagged>(biases, first_key);

    wait_for_stage();
    const u32 stage = u32(step) % P::kStages;
    if constexpr (kAlternates) {
      fetch_alone<typename P::Value, P::kValueDepth>(values_, step);
    } else if constexpr (P::kRingTurns) {
      fetch(step + P::kStages - 1, stage == 0 ? P::kStages - 1 : stage - 1);
    } else {
      close_copy_group();
    }
    const bool is_idle = !has_rows() || (P::kSplits > 1 && first_key >= rows_.sequence.keys(a));
    if (is_idle && !kAlternates) return;

    const u32 ring_row = stage * kSpan + split_ * P::kKeys;
    typename Rows::template Scores<kCount> scores;
    if (!is_idle) score(scores, ring_row);
    if constexpr (kAlternates) {
      wait_for_stage();
      fetch_alone<typename P::Key, P::kDepth>(keys_, step + 1);
      if (is_idle) return;
    }
    if constexpr (P::kHasBias || P::kScale <= 0) {
      rows_.template weigh<kRagged, kCount>(scores, first_key, biases);
    } else {
      rows_.template weigh<kRagged>(scores, first_key);
    }
    rows_.rescale();
    if constexpr (kIsTf32) {
      mix_floats(scores, ring_row);
    } else {
      typename Rows::template Weights<kCount> weights;
      Rows::pack(weights, scores);
      mix(weights, ring_row);
    }
  }

  template <int kBlocks>
  DEVICE void score(float (&scores)[kRowTiles][kBlocks][4], u32 ring_row) const {
    clear(scores);
#pragma unroll
    for (int chunk = 0; chunk < P::kDepth / kPerChunk<Element>; chunk += 2) {
      u32 left[kRowTiles][4];
#pragma unroll
      for (int m = 0; m < kRowTiles; ++m) load_rounded<Side::left>(left[m], queries_, warp_row_ + 16 * m, chunk);
#pragma unroll
      for (int n = 0; n < kBlocks; n += 2) {
        u32 right[4];
        load_rounded<Side::right>(right, keys_, ring_row + 8 * n, chunk);
#pragma unroll
        for (int m = 0; m < kRowTiles; ++m) multiply_pair(scores[m] + n, left[m], right);
      }
    }
  }

  template <Side kSide>
  static DEVICE void load_rounded(u32 (&to)[4], auto tile, u32 row, u32 chunk) {
    load_fragment<kSide, true>(to, tile, row, chunk);
#pragma unroll
    for (int i = 0; i < 4 * kIsTf32; ++i) to[i] = to_tf32(__uint_as_float(to[i]));
  }

  /// A thread has the weights of two neighbouring keys, so those stand for the depths lane % 4 and lane % 4 + 4.
  template <int kBlocks>
  DEVICE void mix_floats(const float (&weights)[kRowTiles][kBlocks][4], u32 ring_row) {
    const u32 key = threadIdx.x % 4 * 2, column = threadIdx.x % 32 / 4;
#pragma unroll
    for (int k = 0; k < kBlocks; ++k) {
      u32 left[kRowTiles][4];
#pragma unroll
      for (int i = 0; i < 4 * kRowTiles; ++i) left[i / 4][i % 4] = to_tf32(weights[i / 4][k][i % 2 * 2 + i % 4 / 2]);
#pragma unroll
      for (int n = 0; n < kValueBlocks; ++n) {
        const auto value = [&](u32 row) {
          const u32 place = values_.at(row, column / 4, ring_row + 8 * k, 2 * n) - queries_.start;
          return to_tf32(reinterpret_cast<const float*>(shared_ + place)[column % 4]);
        };
        const u32 right[2] = {value(key), value(key + 1)};
#pragma unroll
        for (int m = 0; m < kRowTiles; ++m) multiply_fragments<float>(rows_.sums[m][n], left[m], right);
      }
    }
  }

  template <int kSlices>
  DEVICE void mix(const u32 (&weights)[kRowTiles][kSlices][4], u32 ring_row) {
#pragma unroll
    for (int k = 0; k < kSlices; ++k) {
#pragma unroll
      for (int n = 0; n < kValueBlocks; n += 2) {
        u32 right[4];
        load_fragment<Side::right, false>(right, values_, ring_row + 16 * k, n);
#pragma unroll
        for (int m = 0; m < kRowTiles; ++m) multiply_pair(rows_.sums[m] + n, weights[m][k], right);
      }
    }
  }

  static DEVICE void multiply_pair(float (*sums)[4], const u32 (&left)[4], const u32 (&right)[4]) {
    multiply_fragments<Element>(sums[0], left, right);
    multiply_fragments<Element>(sums[1], left, right + 2);
  }

  /// Leaves the whole result with the warps of split 0.
  DEVICE void merge_splits() {
    constexpr int kSplitThreads = 32 * P::kRowWarps;
    const auto slot = [&](int split, int row, int block) -> float2& {
      const int index = ((split - 1) * 2 * kRowTiles + row) * (kValueBlocks + 1) + block;
      return reinterpret_cast<float2*>(shared_ + queries_.kBytes)[index * kSplitThreads + threadIdx.x % kSplitThreads];
    };
    wait_for_copy_groups<0>();
    __syncthreads();
    if (split_ > 0) {
#pragma unroll
      for (int row = 0; row < 2 * kRowTiles; ++row) {
        slot(split_, row, kValueBlocks) = {rows_.peaks[row], rows_.totals[row]};
#pragma unroll
        for (int n = 0; n < kValueBlocks; ++n)
          slot(split_, row, n) = {rows_.sum(row, 2 * n), rows_.sum(row, 2 * n + 1)};
      }
    }
    __syncthreads();
    if (split_ > 0) return;
#pragma unroll
    for (int row = 0; row < 2 * kRowTiles; ++row) {
      float highest = minus_infinity();
#pragma unroll
      for (int split = 1; split < P::kSplits; ++split) highest = fmaxf(highest, slot(split, row, kValueBlocks).x);
      rows_.raise_peak(row, highest);
    }
    rows_.rescale();
#pragma unroll
    for (int i = 0; i < 2 * kRowTiles * (P::kSplits - 1); ++i) {
      const int row = i % (2 * kRowTiles), split = 1 + i / (2 * kRowTiles);
      const float2 other = slot(split, row, kValueBlocks);
      const float factor = rows_.weight_of(other.x, row);
      rows_.totals[row] += factor * other.y;
#pragma unroll
      for (int n = 0; n < kValueBlocks; ++n) {
        const float2 pair = slot(split, row, n);
        rows_.sum(row, 2 * n) += factor * pair.x;
        rows_.sum(row, 2 * n + 1) += factor * pair.y;
      }
    }
  }

  const Arguments& a;
  u8* const shared_;
  const Store<kRows, (P::kDepth > P::kValueDepth ? P::kDepth : P::kValueDepth)> queries_{shared_address(shared_)};
  const Store<P::kRingRows, P::kDepth> keys_{queries_.start + queries_.kBytes};
  const Store<P::kRingRows, P::kValueDepth> values_{keys_.start + keys_.kBytes};
  // The shuffle tells the compiler that whole warps take the same branches.
  const u32 warp_ = __shfl_sync(~0u, threadIdx.x / 32, 0), warp_row_ = warp_ % P::kRowWarps * 16 * kRowTiles;
  const int split_ = P::kSplits > 1 ? warp_ / P::kRowWarps : 0;
  const u32 row_blocks_ = (P::queries(a) + kRows - 1) / kRows;
  const u32 row_block_ = blockIdx.x % row_blocks_;
  // Later rows of a causal attention take longer, so they start first.
  const Index head_ = blockIdx.x / row_blocks_,
              first_row_ = Index(P::kIsCausal ? row_blocks_ - 1 - row_block_ : row_block_) * kRows;
  Rows rows_{a, head_, first_row_ + Index(warp_row_)};
};
