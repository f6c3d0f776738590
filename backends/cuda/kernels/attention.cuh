// softmax(scale q k' + bias) v, without ever storing the scores. tactics/attention.cpp prints the problem, P.
//
// A block takes some queries of one head, and streams that head's keys and values through a ring in shared memory.
// Each warp keeps a running softmax for its rows. Where there are too few rows to fill the GPU, P::kSplits warps share
// the same rows, take different keys and merge their results.
#pragma once

#include "attention_products.cuh"

template <class P, template <class> class ProductsOf>
class Attention {
  using Element = typename P::Element;
  using Products = ProductsOf<P>;
  static constexpr int kRowTiles = P::kRowTiles;
  static constexpr int kRows = 16 * kRowTiles * P::kRowWarps, kThreads = 32 * P::kRowWarps * P::kSplits;
  static constexpr int kSpan = P::kKeys * P::kSplits;  // The keys in one stage of the ring.
  static constexpr int kValueBlocks = P::kValueDepth / 8;
  static constexpr float kLog2E = 1.44269504f;

  template <int kTileRows, int kDepth>
  using Panels = Tile<kTileRows, (kDepth + 63) / 64 * 8>;

 public:
  DEVICE Attention(const Arguments& arguments, u8* shared) : a(arguments), shared_(shared) {
    const u32 row_blocks = (P::queries(a) + kRows - 1) / kRows;
    head_ = blockIdx.x / row_blocks;
    first_row_ = Index(blockIdx.x % row_blocks) * kRows;
#pragma unroll
    for (float& peak : peaks_) peak = minus_infinity();
  }

  DEVICE void run() {
    release_next_kernel();
    wait_for_previous_kernel();
    for_each_chunk<kRows, P::kDepth / 8, kThreads>([&](int row, int chunk, int more) {
      if (steps() == 0) return;
      fill_chunk<Element, typename P::Query>(a, queries_.at(row, chunk, more), head_, first_row_ + row + more, chunk);
    });
#pragma unroll
    for (int step = 0; step < P::kStages - 1; ++step) fetch(step, step);

    const Index whole_steps = steps() - (P::kLastKeys < P::kKeys);
#pragma unroll 1
    for (Index step = 0; step < whole_steps; ++step) advance<P::kKeys, P::kKeysAreRagged && P::kLastKeys == P::kKeys>(step);
    if constexpr (P::kLastKeys < P::kKeys) advance<P::kLastKeys, P::kKeysAreRagged>(whole_steps);

#pragma unroll
    for (int i = 0; i < 2 * kRowTiles; ++i) totals_[i] = across_row(totals_[i], [](float x, float y) { return x + y; });
    if constexpr (P::kSplits > 1) merge_splits();
    if (split_ == 0 && has_rows(1)) store();
  }

 private:
  DEVICE Index steps() const { return (P::keys(a) + kSpan - 1) / kSpan; }
  /// Whether this warp's group of `warps` has any query.
  DEVICE bool has_rows(u32 warps) const {
    const u32 rows = 16 * kRowTiles * warps;
    return !P::kQueriesAreRagged || first_row_ + Index(warp_row_ / rows * rows) < P::queries(a);
  }
  /// Each thread has a part of two rows in each tile.
  DEVICE Index row_of(int i) const { return first_row_ + Index(warp_row_ + lane_ / 4 + 8 * i); }
  static DEVICE float minus_infinity() { return __uint_as_float(0xff800000); }

  static DEVICE float across_row(float value, auto combine) {
    value = combine(value, __shfl_xor_sync(~0u, value, 1));
    return combine(value, __shfl_xor_sync(~0u, value, 2));
  }

  /// exp(score - peak). Where it can, this applies the scale too. A bias is never scaled, as a mask of the lowest float
  /// would overflow.
  static DEVICE float weight(float score, float peak) {
    constexpr float kFactor = P::kScale * kLog2E;
    if (peak == minus_infinity()) peak = 0;
    float result = P::kScalesLate ? fmaf(score, kFactor, -peak * kFactor) : (score - peak) * kLog2E;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(result));
    return result;
  }

  template <class Reader, int kDepth>
  DEVICE void fetch_into(auto ring, Index step, u32 stage) {
    for_each_chunk<kSpan, kDepth / 8, kThreads>([&](int row, int chunk, int more) {
      if (P::kRingRows % kSpan != 0 && stage * kSpan + row + more >= P::kRingRows) return;
      fill_chunk<Element, Reader>(a, ring.at(row, chunk, stage * kSpan + more), head_, step * kSpan + row + more, chunk);
    });
  }

  DEVICE void fetch(Index step, u32 stage) {
    if (step < steps()) {
      fetch_into<typename P::Key, P::kDepth>(keys_, step, stage);
      fetch_into<typename P::Value, P::kValueDepth>(values_, step, stage);
    }
    close_copy_group();
  }

  /// The bias for one step, in the order of the scores. It is read early and converted late, to hide the wait.
  template <int kBlocks, bool kRagged>
  struct Biases {
    using Stored = typename P::Bias;
    static constexpr int kDistinctRows = P::kBiasVariesByRow ? 2 * kRowTiles : 1;
    struct alignas(2 * sizeof(Stored)) Pair {
      Stored values[2];
    } pairs[kDistinctRows][kBlocks] = {};

    DEVICE Biases(const Attention& block, Index first_key) {
      const Arguments& a = block.a;
#pragma unroll
      for (int i = 0; i < kDistinctRows * kBlocks * P::kHasBias; ++i) {
        const Index row = min(block.row_of(i / kBlocks), P::queries(a) - 1), key = first_key + i % kBlocks * 8;
        Pair& pair = pairs[i / kBlocks][i % kBlocks];
        if (kRagged && key >= P::keys(a)) continue;
        if constexpr (P::kBiasIsPaired) {
          pair = *reinterpret_cast<const Pair*>(P::bias(a, block.head_, row, key));
        } else {
          pair.values[0] = *P::bias(a, block.head_, row, key);
          if (!kRagged || key + 1 < P::keys(a)) pair.values[1] = *P::bias(a, block.head_, row, key + 1);
        }
      }
    }
    DEVICE float at(int row, int block, int column) const {
      return float(pairs[row % kDistinctRows][block].values[column]);
    }
  };

  /// Takes in kCount more keys, of which some may lie past the end if kRagged.
  template <int kCount, bool kRagged>
  DEVICE void advance(Index step) {
    constexpr int kBlocks = kCount / 8;
    const Index first_key = step * kSpan + split_ * P::kKeys, own_key = first_key + lane_ % 4 * 2;
    const Biases<kBlocks, kRagged> biases(*this, own_key);

    wait_for_copy_groups<P::kStages - 2>();
    Products::publish_tiles();
    __syncthreads();
    const u32 stage = u32(step) % P::kStages;
    if constexpr (P::kRingTurns) {
      fetch(step + P::kStages - 1, stage == 0 ? P::kStages - 1 : stage - 1);
    } else {
      close_copy_group();
    }
    if (!has_rows(Products::kWarps) || (P::kSplits > 1 && first_key >= P::keys(a))) return;

    const u32 ring_row = stage * kSpan + split_ * P::kKeys;
    float scores[kRowTiles][kBlocks][4];
    Products::score(scores, queries_, warp_row_, keys_, ring_row);
    u32 weights[kRowTiles][kBlocks / 2][4];
    if (has_rows(1)) weigh(weights, scores, biases, own_key);
    Products::mix(sums_, weights, values_, ring_row);
  }

  /// Turns scores into the left factor of the second product.
  template <int kBlocks, bool kRagged>
  DEVICE void weigh(auto& weights, auto& scores, const Biases<kBlocks, kRagged>& biases, Index own_key) {
    const auto for_each_score = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < kRowTiles * kBlocks * 4; ++i) {
        const int tile = i / 4 / kBlocks, block = i / 4 % kBlocks;
        visit(scores[tile][block][i % 4], 2 * tile + i % 4 / 2, block, i % 2);
      }
    };
    if constexpr (!P::kScalesLate) {
      for_each_score([&](float& score, int row, int block, int column) {
        score = fmaf(score, P::kScale, biases.at(row, block, column));
      });
    }
    if (kRagged && own_key + 8 * kBlocks - 7 >= P::keys(a)) {
      for_each_score([&](float& score, int, int block, int column) {
        if (own_key + 8 * block + column >= P::keys(a)) score = minus_infinity();
      });
    }

    float highest[2 * kRowTiles];
#pragma unroll
    for (float& value : highest) value = minus_infinity();
    for_each_score([&](float score, int row, int, int) { highest[row] = fmaxf(highest[row], score); });
#pragma unroll
    for (int row = 0; row < 2 * kRowTiles; ++row) {
      raise_peak(row, across_row(highest[row], [](float x, float y) { return fmaxf(x, y); }));
    }
    for_each_score([&](float& score, int row, int, int) { totals_[row] += score = weight(score, peaks_[row]); });
    for_each_score([&](const float& score, int row, int block, int column) {
      if (column == 0) weights[row / 2][block / 2][block % 2 * 2 + row % 2] = Element::pack(score, (&score)[1]);
    });
  }

  /// Restates what a row has gathered against a peak of at least `score`.
  DEVICE void raise_peak(int row, float score) {
    const float old_peak = peaks_[row];
    peaks_[row] = fmaxf(old_peak, score);
    const float factor = weight(old_peak, peaks_[row]);
    totals_[row] *= factor;
#pragma unroll
    for (int i = 0; i < 2 * kValueBlocks; ++i) sum(row, i) *= factor;
  }

  DEVICE float& sum(int row, int i) { return sums_[row / 2][i / 2][row % 2 * 2 + i % 2]; }

  /// Leaves the whole result with the warps of split 0.
  DEVICE void merge_splits() {
    constexpr int kSplitThreads = 32 * P::kRowWarps;
    const auto slot = [&](int split, int row, int block) -> float2& {
      const int index = ((split - 1) * 2 * kRowTiles + row) * (kValueBlocks + 1) + block;
      return reinterpret_cast<float2*>(shared_ + queries_.kBytes)[index * kSplitThreads + threadIdx.x % kSplitThreads];
    };
    wait_for_copy_groups<0>();
    __syncthreads();
#pragma unroll
    for (int row = 0; row < 2 * kRowTiles && split_ > 0; ++row) {
      slot(split_, row, kValueBlocks) = {peaks_[row], totals_[row]};
#pragma unroll
      for (int n = 0; n < kValueBlocks; ++n) slot(split_, row, n) = {sum(row, 2 * n), sum(row, 2 * n + 1)};
    }
    __syncthreads();
#pragma unroll
    for (int row = 0; row < 2 * kRowTiles && split_ == 0; ++row) {
      float highest = minus_infinity();
#pragma unroll
      for (int split = 1; split < P::kSplits; ++split) highest = fmaxf(highest, slot(split, row, kValueBlocks).x);
      raise_peak(row, highest);
#pragma unroll
      for (int split = 1; split < P::kSplits; ++split) {
        const float2 other = slot(split, row, kValueBlocks);
        const float factor = weight(other.x, peaks_[row]);
        totals_[row] += factor * other.y;
#pragma unroll
        for (int n = 0; n < kValueBlocks; ++n) {
          const float2 pair = slot(split, row, n);
          sum(row, 2 * n) += factor * pair.x;
          sum(row, 2 * n + 1) += factor * pair.y;
        }
      }
    }
  }

  DEVICE void store() {
    using Output = typename P::Output;
#pragma unroll
    for (int row = 0; row < 2 * kRowTiles; ++row) {
      const bool is_zero = (P::kZeroEmptyRows || P::keys(a) == 0) && totals_[row] == 0;
      const float factor = is_zero ? 0.f : __fdividef(1.f, totals_[row]);
#pragma unroll
      for (int i = 0; i < 2 * kValueBlocks; ++i) sum(row, i) *= factor;
    }
    const auto is_wanted = [&](Index row, int column) { return row < P::queries(a) && column < P::kColumns; };
    if constexpr (P::kOutputIsChunked) {
      // The warp's own queries make room to gather whole chunks.
      const auto place = [&](auto... at) { return shared_ + decltype(queries_){0}.at(at...); };
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 2 * kRowTiles * kValueBlocks; ++i) {
        const int row = i / kValueBlocks, n = i % kValueBlocks;
        reinterpret_cast<u32*>(place(lane_ / 4, 0, warp_row_ + 8 * row, n))[lane_ % 4] =
            Output::pack(sum(row, 2 * n), sum(row, 2 * n + 1));
      }
      __syncwarp();
      for_each_chunk<16 * kRowTiles, kValueBlocks, 32>(
          [&](int row, int chunk, int more) {
            const Index query = first_row_ + int(warp_row_) + row + more;
            const uint4 words = *reinterpret_cast<const uint4*>(place(row, chunk, warp_row_ + more));
            if (is_wanted(query, 8 * chunk)) *reinterpret_cast<uint4*>(P::output(a, head_, query, 8 * chunk)) = words;
          },
          lane_);
    } else {
#pragma unroll
      for (int row = 0; row < 2 * kRowTiles; ++row) {
#pragma unroll
        for (int i = 0; i < 2 * kValueBlocks; ++i) {
          const int column = i / 2 * 8 + lane_ % 4 * 2 + i % 2;
          if (is_wanted(row_of(row), column)) *P::output(a, head_, row_of(row), column) = Output(sum(row, i));
        }
      }
    }
  }

  const Arguments& a;
  u8* const shared_;
  const Panels<kRows, (P::kDepth > P::kValueDepth ? P::kDepth : P::kValueDepth)> queries_{shared_address(shared_)};
  const Panels<P::kRingRows, P::kDepth> keys_{queries_.start + queries_.kBytes};
  const Panels<P::kRingRows, P::kValueDepth> values_{keys_.start + keys_.kBytes};
  // The shuffle tells the compiler that whole warps take the same branches.
  const u32 lane_ = threadIdx.x % 32, warp_ = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const u32 warp_row_ = warp_ % P::kRowWarps * 16 * kRowTiles;
  const int split_ = P::kSplits > 1 ? warp_ / P::kRowWarps : 0;
  Index head_, first_row_;  ///< Heads are numbered across the batch.

  // For each row: the highest score so far, and the sums of weights and of weighted values relative to it.
  float peaks_[2 * kRowTiles];
  float totals_[2 * kRowTiles] = {};
  float sums_[kRowTiles][kValueBlocks][4] = {};
};
