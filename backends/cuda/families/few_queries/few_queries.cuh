// Attention for a few queries. A block takes one query of the heads that share some keys, and a part of those keys.
// Its operands are formulas, so it also turns the query and writes the cache as it reads them.
#pragma once

#include "vector.cuh"

template <class Problem, class Operands, int kHeads>
struct FewQueries {
  static constexpr int kThreads = 256, kWarps = kThreads / 32;
  /// So many lanes share a key, eight of its elements each.
  static constexpr int kLanes = Operands::kLanes, kAtOnce = kThreads / kLanes;
  static constexpr int kGroup = Operands::kGroup, kBunches = (kGroup + kHeads - 1) / kHeads;
  /// A partial result is a weighted sum of values, then the highest score and the sum of the weights.
  static constexpr int kColumns = Problem::kColumns, kPartial = kColumns + 4;
  static constexpr int kAhead = 4;  // Turns, for which keys are already on their way to the L2 cache.
  static constexpr float kMasking = -1e20f;

  struct Partial {
    float sum = 0, peak = minus_infinity(), total = 0;
  };

  const Arguments& a;
  int parts;
  Index unit, query, bunch, group, batch;

  DEVICE FewQueries(const Arguments& a, int parts, Index unit) : a(a), parts(parts), unit(unit) {
    const u32 queries = Operands::queries(a), groups = Operands::groups(a), number = unit;
    query = number % queries;
    bunch = number / queries % kBunches;
    group = number / queries / kBunches % groups;
    batch = number / queries / kBunches / groups;
  }

  /// `in_clusters`, the parts of a unit meet at a barrier. Otherwise merge() follows if there are several.
  static DEVICE void run(const Arguments& a, int parts, int in_clusters) {
    release_next_kernel();
    const FewQueries own(a, parts, blockIdx.x / parts);
#pragma unroll
    for (int turn = 0; turn < kAhead; ++turn) own.prefetch((blockIdx.x % parts + turn * parts) * kAtOnce);
    wait_for_previous_kernel();
    own.attend(blockIdx.x % parts);
#if __CUDA_ARCH__ >= 900
    if (!in_clusters) return;
    asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
    own.merge_parts(blockIdx.x % parts * kThreads + threadIdx.x, parts * kThreads);
#endif
  }

  static DEVICE void merge(const Arguments& a, int parts) {
    release_next_kernel();
    wait_for_previous_kernel();
    FewQueries(a, parts, blockIdx.x).merge_parts(threadIdx.x, kThreads);
  }

 private:
  /// Spare heads of the last bunch repeat the group's last.
  DEVICE Index head(int index) const { return group * kGroup + min(int(bunch) * kHeads + index, kGroup - 1); }
  DEVICE Index head_in_batch(int index) const { return batch * Operands::groups(a) * kGroup + head(index); }
  DEVICE float* workspace(int part) const {
    return static_cast<float*>(a.workspace) + (i64(unit) * parts + part) * kHeads * kPartial;
  }
  static DEVICE float weight(float score, float peak) { return score == minus_infinity() ? 0 : __expf(score - peak); }

  DEVICE void prefetch(Index first) const {
    Operands::prefetch(a, batch, group, first + threadIdx.x / kLanes, threadIdx.x % kLanes * 8);
  }

  DEVICE void attend(int part) const {
    __shared__ __align__(16) float queries[kHeads][8 * kLanes], partials[kWarps][kHeads][kPartial];
    const int column = threadIdx.x % kLanes * 8, place = threadIdx.x / kLanes;
    const Index keys = Operands::keys(a), seen = Problem::kIsCausal ? query + Operands::horizon(a) + 1 : keys;
    const bool stores = query == 0 && bunch == 0;

    float sums[kHeads][8] = {}, peaks[kHeads], totals[kHeads] = {};
    EACH_LANE(kHeads) peaks[lane] = minus_infinity();
    float q[8] = {};
    Operands::query(a, batch, head(min(place, kHeads - 1)), query, column, q);
#pragma unroll 1
    for (Index first = part * kAtOnce, turn = 0; turn == 0 || first < keys; first += parts * kAtOnce, ++turn) {
      const Index key = first + place, known = min(key, keys - 1);
      float k[8] = {}, v[8] = {}, biases[kHeads] = {};
#pragma unroll
      for (int i = 0; i < kHeads && Problem::kHasBias; ++i)
        biases[i] = Operands::bias(a, head_in_batch(i), query, known);
      const bool is_old = __all_sync(~0u, Operands::is_old(a, batch, group, known, column));
      if (is_old) {
        Operands::old_key(a, batch, group, known, column, k);
        Operands::old_value(a, batch, group, known, column, v);
      } else {
        Operands::key(a, batch, group, known, column, k);
        Operands::value(a, batch, group, known, column, v);
      }
      prefetch(first + kAhead * parts * kAtOnce);
      if (turn == 0) {  // Only now, so that the query and the first keys are read together.
        if (place < kHeads) EACH_LANE(8) queries[place][column + lane] = q[lane];
        __syncthreads();
      }
      if (stores && key < keys && !(is_old && Operands::is_in_place(a)))
        Operands::keep(a, batch, group, key, column, k, v);
#pragma unroll
      for (int i = 0; i < kHeads; ++i) {
        const auto own = load_vector<8, 4, false>(queries[i] + column);
        float score = 0;
        EACH_LANE(8) score += own.lanes[lane] * k[lane];
#pragma unroll
        for (int distance = 1; distance < kLanes; distance *= 2) score += __shfl_xor_sync(~0u, score, distance);
        score = biases[i] <= kMasking ? biases[i] : score * Problem::kScale + biases[i];
        if (key >= min(keys, seen)) continue;
        const float peak = fmaxf(peaks[i], score), old = weight(peaks[i], peak), share = weight(score, peak);
        EACH_LANE(8) sums[i][lane] = sums[i][lane] * old + v[lane] * share;
        totals[i] = totals[i] * old + share;
        peaks[i] = peak;
      }
    }

#pragma unroll
    for (int i = 0; i < kHeads; ++i) {
      float peak = peaks[i];
#pragma unroll
      for (int distance = kLanes; distance < 32; distance *= 2)
        peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, distance));
      const auto over_warp = [share = weight(peaks[i], peak)](float value) {
        value *= share;
#pragma unroll
        for (int distance = kLanes; distance < 32; distance *= 2) value += __shfl_xor_sync(~0u, value, distance);
        return value;
      };
      float* to = partials[threadIdx.x / 32][i];
      EACH_LANE(8) sums[i][lane] = over_warp(sums[i][lane]);
      const float total = over_warp(totals[i]);
      if (threadIdx.x % 32 < kLanes && column < kColumns) store_vector<4>(to + column, sums[i], true);
      if (threadIdx.x % 32 > 0) continue;
      to[kColumns] = peak;
      to[kColumns + 1] = total;
    }
    __syncthreads();
    for (int at = threadIdx.x; at < kHeads * kColumns; at += kThreads) {
      const Partial merged = merge_at(partials[0][0], kWarps, at);
      if (parts == 1) {
        finish(merged, at);
        continue;
      }
      float* to = workspace(part) + at / kColumns * kPartial;
      to[at % kColumns] = merged.sum;
      if (at % kColumns > 0) continue;
      to[kColumns] = merged.peak;
      to[kColumns + 1] = merged.total;
    }
  }

  /// Reads eight parts at a time, so that their loads overlap.
  static DEVICE Partial merge_at(const float* partials, int count, int at) {
    Partial merged;
    for (int first = 0; first < count; first += 8) {
      Partial each[8];
      float peak = merged.peak;
      EACH_LANE(8) {
        const float* from = partials + ((first + lane) * kHeads + at / kColumns) * kPartial;
        if (first + lane < count) each[lane] = {from[at % kColumns], from[kColumns], from[kColumns + 1]};
      }
      EACH_LANE(8) peak = fmaxf(peak, each[lane].peak);
      const float old = weight(merged.peak, peak);
      merged = {merged.sum * old, peak, merged.total * old};
      EACH_LANE(8) {
        const float share = weight(each[lane].peak, peak);
        merged.sum += share * each[lane].sum;
        merged.total += share * each[lane].total;
      }
    }
    return merged;
  }

  DEVICE void merge_parts(int first, int step) const {
    for (int at = first; at < kHeads * kColumns; at += step) finish(merge_at(workspace(0), parts, at), at);
  }

  DEVICE void finish(const Partial& merged, int at) const {
    if (bunch * kHeads + at / kColumns >= kGroup) return;
    const float value = Problem::kZeroEmptyRows && merged.total == 0 ? 0 : merged.sum / merged.total;
    Operands::store(a, head_in_batch(at / kColumns), query, at % kColumns, value);
  }
};
