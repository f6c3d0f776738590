// One warp's rows of an attention: a running softmax, and the sums of weighted values. Whichever instructions make the
// two products, a thread holds parts of two rows in each tile of 16. problem.cpp prints the problem, P.
#pragma once

#include "tile.cuh"

/// Rows of `kDepth` 16-bit elements, in whole panels.
template <int kRows, int kDepth>
using Panels = Tile<kRows, (kDepth + 63) / 64 * 8>;

/// How many keys, from the first, a head's queries before `end` can see.
template <class P>
DEVICE Index keys_in_sight(const Arguments& a, Index head, Index end) {
  return P::kIsCausal ? min(P::keys(a), end + P::horizon(a, head)) : P::keys(a);
}

/// Where the tokens of a head's sequence lie in the operands that are packed.
template <class P>
struct Sequence {
  Index start = 0, length = 0;

  /// Only after wait_for_previous_kernel().
  static DEVICE Sequence of(const Arguments& a, u32 head) {
    if constexpr (!P::kPacksKeys) return {};
    const Index number = head / u32(P::heads(a)), gap = P::gap(a, number);
    return {number * P::keys(a) - gap, P::keys(a) + gap - P::gap(a, number + 1)};
  }
  DEVICE Index keys(const Arguments& a) const { return P::kPacksKeys ? length : P::keys(a); }
  DEVICE Index queries(const Arguments& a) const { return P::kPacksQueries ? length : P::queries(a); }
  DEVICE Index first_query() const { return P::kPacksQueries ? start : 0; }
};

template <class P, int kTiles>
class AttentionRows {
  static constexpr int kOwnRows = 2 * kTiles, kValueBlocks = P::kValueDepth / 8;
  static constexpr float kLog2E = 1.44269504f;
  static constexpr float kMasking = -1e20f;  // As in op::Attention.

 public:
  /// Blocks have 8 columns, and slices 16.
  template <int kKeys>
  using Scores = float[kTiles][kKeys / 8][4];
  template <int kKeys>
  using Weights = u32[kTiles][kKeys / 16][4];

  /// Heads are numbered across the batch.
  DEVICE AttentionRows(const Arguments& arguments, Index head, Index first_row)
      : a(arguments), head_(head), first_row_(first_row) {
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) peaks[row] = minus_infinity(), totals[row] = 0;
  }

  /// The bias of some keys, as it is stored, so that it can be read long before it is needed.
  template <int kKeys>
  struct Biases {
    struct alignas(2 * sizeof(typename P::Bias)) Pair {
      typename P::Bias values[2];
    } pairs[P::kBiasVariesByRow ? kOwnRows : 1][kKeys / 8];
  };

  /// If kRagged, some of the keys may lie past the end.
  template <bool kRagged, int kKeys>
  DEVICE void load(Biases<kKeys>& biases, Index first_key) const {
    using Pair = typename Biases<kKeys>::Pair;
#pragma unroll
    for (int i = 0; i < (P::kBiasVariesByRow ? kOwnRows : 1) * kKeys / 8 * P::kHasBias; ++i) {
      const Index row = min(row_of(i / (kKeys / 8)), P::queries(a) - 1), key = first_key + column_of(i % (kKeys / 8));
      Pair& pair = biases.pairs[i / (kKeys / 8)][i % (kKeys / 8)] = {};
      if (kRagged && key >= P::keys(a)) continue;
      if constexpr (P::kBiasIsPaired) {
        pair = *reinterpret_cast<const Pair*>(P::bias(a, head_, row, key));
      } else {
        pair.values[0] = *P::bias(a, head_, row, key);
        if (!kRagged || key + 1 < P::keys(a)) pair.values[1] = *P::bias(a, head_, row, key + 1);
      }
    }
  }

  /// Turns products of q and k into weights relative to new peaks. The sums then need rescale().
  template <bool kRagged, int kKeys>
  DEVICE void weigh(Scores<kKeys>& scores, Index first_key, const Biases<kKeys>& biases) {
    for_each(scores, [&](float& score, int row, int block, int column) {
      const float bias = P::kHasBias ? float(biases.pairs[P::kBiasVariesByRow ? row : 0][block].values[column]) : 0.f;
      score = bias <= kMasking ? bias : fmaf(score, P::kScale, bias);
    });
    raise_peaks<kRagged>(scores, first_key, 1.f);
    // Subtracting comes first, as a mask of the lowest float would overflow in any other order.
    exponentiate(scores, [](float score, float peak) { return (score - peak) * kLog2E; });
  }

  /// The same in fewer instructions, for keys with no bias and a positive scale.
  template <bool kRagged>
  DEVICE void weigh(auto& scores, Index first_key) {
    raise_peaks<kRagged>(scores, first_key, P::kScale);
    exponentiate(scores, [](float score, float peak) { return fmaf(score, P::kScale * kLog2E, -kLog2E * peak); });
  }

  DEVICE void rescale() {
    for_each(sums, [&](float& sum, int row, int, int) { sum *= factors_[row]; });
  }

  /// Rounds weights into the left factor of the second product.
  static DEVICE void pack(auto& weights, auto& scores) {
    for_each(scores, [&](const float& score, int row, int block, int column) {
      if (column == 0) weights[row / 2][block / 2][block % 2 * 2 + row % 2] = P::Element::pack(score, (&score)[1]);
    });
  }

  /// After the last keys: gives each thread the totals of its whole rows.
  DEVICE void add_up_totals() {
#pragma unroll
    for (float& total : totals) total = across_row(total, [](float x, float y) { return x + y; });
  }

  /// Restates a row's total against a peak of at least `score`.
  DEVICE void raise_peak(int row, float score) {
    const float old_peak = peaks[row];
    peaks[row] = fmaxf(old_peak, score);
    totals[row] *= factors_[row] = weight_of(old_peak, row);
  }
  DEVICE float weight_of(float score, int row) const { return exp2((score - base_of(row)) * kLog2E); }
  DEVICE float& sum(int row, int i) { return sums[row / 2][i / 2][row % 2 * 2 + i % 2]; }

  /// `place(row, chunk, more_rows, more_chunks)`, as Tile::at, lends shared memory in which to gather whole chunks.
  DEVICE void store(auto place) {
    using Output = typename P::Output;
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) factors_[row] = share_of(a, totals[row]);
    rescale();
    const auto is_wanted = [&](Index row, int column) { return row < sequence.queries(a) && column < P::kColumns; };
    const auto output = [&](Index row, int column) {
      return P::output(a, head_, sequence.first_query() + row, column);
    };
    if constexpr (sizeof(Output) == 1) {
      store_codes();
    } else if constexpr (P::kOutputHasVectors && sizeof(Output) == 2) {
      __syncwarp();
      for_each(sums, [&](const float& sum, int row, int block, int column) {
        u32* const chunk = reinterpret_cast<u32*>(place(lane_ / 4, 0, 8 * row, block));
        if (column == 0) chunk[lane_ % 4] = Output::pack(sum, (&sum)[1]);
      });
      __syncwarp();
      const auto copy_out = [&](int row, int chunk, int more) {
        const Index query = first_row_ + row + more;
        const uint4 words = *reinterpret_cast<const uint4*>(place(row, chunk, more, 0));
        if (is_wanted(query, 8 * chunk)) *reinterpret_cast<uint4*>(output(query, 8 * chunk)) = words;
      };
      for_each_chunk<16 * kTiles, kValueBlocks, 32>(copy_out, lane_);
    } else if constexpr (P::kOutputHasVectors && kSame<Output, float>) {
      for_each(sums, [&](const float& sum, int row, int block, int column) {
        if (column > 0 || !is_wanted(row_of(row), 8 * block)) return;
        *reinterpret_cast<float2*>(output(row_of(row), column_of(block))) = {sum, (&sum)[1]};
      });
    } else {
      for_each(sums, [&](float sum, int row, int block, int column) {
        const int at = column_of(block) + column;
        if (is_wanted(row_of(row), at)) P::store(a, head_, sequence.first_query() + row_of(row), at, sum);
      });
    }
  }

  /// In place of store(), for rows that have seen only one of `P::kParts` parts of the keys.
  DEVICE void store_part(int part) {
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      if (row_of(row) >= P::queries(a)) continue;
      float2* const to = parts_of(a, head_ * P::queries(a) + row_of(row)) + part * kPartPairs;
#pragma unroll
      for (int n = 0; n < kValueBlocks; ++n) to[column_of(n) / 2] = {sum(row, 2 * n), sum(row, 2 * n + 1)};
      if (lane_ % 4 == 0) to[kPartPairs - 1] = {peaks[row], totals[row]};
    }
  }

  /// A kernel that finishes what store_part() has left, with a block for each row and a thread for each pair of
  /// columns.
  static DEVICE void merge_parts(const Arguments& a) {
    release_next_kernel();
    wait_for_previous_kernel();
    const float2* const parts = parts_of(a, blockIdx.x);
    float peak = minus_infinity(), total = 0, sums[2] = {};
#pragma unroll 16
    for (int part = 1; part <= P::kParts; ++part) peak = fmaxf(peak, parts[part * kPartPairs - 1].x);
#pragma unroll 16
    for (int part = 0; part < P::kParts; ++part) {
      const float2 pair = parts[part * kPartPairs + threadIdx.x], own = parts[(part + 1) * kPartPairs - 1];
      const float factor = exp2((own.x - (peak == minus_infinity() ? 0 : peak)) * kLog2E);
      total += factor * own.y, sums[0] += factor * pair.x, sums[1] += factor * pair.y;
    }
    const Index head = blockIdx.x / P::queries(a), row = blockIdx.x % P::queries(a);
    for (int i = 0; i < 2 && 2 * threadIdx.x + i < P::kColumns; ++i) {
      P::store(a, head, row, 2 * threadIdx.x + i, sums[i] * share_of(a, total));
    }
  }

  Sequence<P> sequence;  ///< To be set before any keys are weighed.
  // For each row: the highest score so far, and the sums of weights and of weighted values relative to it.
  float peaks[kOwnRows], totals[kOwnRows];
  float sums[kTiles][kValueBlocks][4];  ///< The first product sets them.

 private:
  /// A part of a row is its sums, and then its peak and its total.
  static constexpr int kPartPairs = P::kValueDepth / 2 + 1;
  static DEVICE float2* parts_of(const Arguments& a, i64 row) {
    return static_cast<float2*>(a.workspace) + row * P::kParts * kPartPairs;
  }
  /// The four lanes of a row trade their pairs of four blocks, so that each has a whole block for the epilogue.
  DEVICE void store_codes() {
#pragma unroll
    for (int first = 0; first < kOwnRows * kValueBlocks; first += 4) {
      float run[8];
      EACH_LANE(8) run[lane] = sum((first + lane / 2) / kValueBlocks, (first + lane / 2) % kValueBlocks * 2 + lane % 2);
#pragma unroll
      for (int bit = 1; bit <= 2; ++bit) {
        EACH_LANE(8) {
          if (lane & 2 * bit) continue;
          float &low = run[lane], &high = run[lane + 2 * bit];
          const float traded = __shfl_xor_sync(~0u, lane_ & bit ? low : high, bit);
          low = lane_ & bit ? traded : low, high = lane_ & bit ? high : traded;
        }
      }
      const u32 block = first + lane_ % 4;
      const Index query = row_of(block / kValueBlocks), row = sequence.first_query() + query;
      const Index column = block % kValueBlocks * 8;
      if (query < sequence.queries(a))
        P::Epilogue::store(a, head_, row, column, P::Epilogue::load(a, head_, row, column), run);
    }
  }

  static DEVICE float share_of(const Arguments& a, float total) {
    return (P::kZeroEmptyRows || P::keys(a) == 0) && total == 0 ? 0.f : __fdividef(1.f, total);
  }
  DEVICE Index row_of(int row) const { return first_row_ + int(lane_ / 4) + 8 * row; }
  DEVICE int column_of(int block) const { return 8 * block + lane_ % 4 * 2; }
  DEVICE float base_of(int row) const { return peaks[row] == minus_infinity() ? 0 : peaks[row]; }

  static DEVICE float exp2(float x) {
    asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  static DEVICE float across_row(float value, auto combine) {
    value = combine(value, __shfl_xor_sync(~0u, value, 1));
    return combine(value, __shfl_xor_sync(~0u, value, 2));
  }

  template <int kBlocks>
  static DEVICE void for_each(float (&values)[kTiles][kBlocks][4], auto visit) {
#pragma unroll
    for (int i = 0; i < kTiles * kBlocks * 4; ++i) {
      const int tile = i / 4 / kBlocks, block = i / 4 % kBlocks;
      visit(values[tile][block][i % 4], 2 * tile + i % 4 / 2, block, i % 2);
    }
  }

  // Here and in exponentiate(), the even and odd columns make separate chains, which halves the wait for each.
  template <bool kRagged, int kBlocks>
  DEVICE void raise_peaks(float (&scores)[kTiles][kBlocks][4], Index first_key, float scale) {
    if (const Index count = sequence.keys(a) - first_key; (kRagged || P::kPacksKeys) && count < 8 * kBlocks) {
      for_each(scores, [&](float& score, int, int block, int column) {
        if (int(lane_ % 4 * 2) >= count - 8 * block - column) score = minus_infinity();
      });
    }
    if (const Index ahead = first_row_ + P::horizon(a, head_) - first_key; P::kIsCausal && ahead < 8 * kBlocks) {
      const int seen = int(max(ahead, Index(-16 * kTiles))) + int(lane_ / 4) - int(lane_ % 4 * 2);
      for_each(scores, [&](float& score, int row, int block, int column) {
        if (8 * block + column - 8 * row > seen) score = minus_infinity();
      });
    }
    float highest[kOwnRows][2] = {};
    for_each(scores, [&](float score, int row, int block, int column) {
      highest[row][column] = block == 0 ? score : fmaxf(highest[row][column], score);
    });
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      const float own = fmaxf(highest[row][0], highest[row][1]);
      raise_peak(row, scale * across_row(own, [](float x, float y) { return fmaxf(x, y); }));
    }
  }

  DEVICE void exponentiate(auto& scores, auto exponent) {
    float odd_totals[kOwnRows] = {};
    for_each(scores, [&](float& score, int row, int, int column) {
      (column == 0 ? totals : odd_totals)[row] += score = exp2(exponent(score, base_of(row)));
    });
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) totals[row] += odd_totals[row];
  }

  const Arguments& a;
  const Index head_, first_row_;
  const u32 lane_ = threadIdx.x % 32;
  float factors_[kOwnRows];
};
