// Attention for a few queries. A block takes one query of the heads that share some keys, and a part of those keys.
// Its operands are formulas, so it also turns the query and writes the cache as it reads them.
//
// Each warp takes 16 keys at a time, from memory straight into the fragments of mma.sync, whose rows are the heads. Any
// order along the depth will do, so a lane reads chunks of eight neighbours.
#pragma once

#include "fragments.cuh"
#include "hopper.cuh"
#include "vector.cuh"

template <class Problem, class Operands>
struct FewQueries {
  using Element = typename Problem::Element;
  static constexpr int kThreads = 256, kWarps = kThreads / 32, kAtOnce = 16 * kWarps;
  static constexpr int kHeads = Operands::kHeads, kGroup = Operands::kGroup, kBunches = (kGroup + kHeads - 1) / kHeads;
  static constexpr int kLanes = Operands::kLanes;  // That work out one row of a formula, a chunk each.
  static constexpr int kKeyChunks = (Problem::kDepth + 31) / 32, kValueChunks = (Problem::kColumns + 63) / 64;
  /// A partial result is a weighted sum of values, then the highest score and the sum of the weights.
  static constexpr int kColumns = Problem::kColumns, kPartial = kColumns + 4, kResults = kHeads * kColumns;
  static constexpr int kAhead = 2;  // Turns, for which keys are already on their way to the L2 cache.
  static constexpr float kMasking = -1e20f;

  struct alignas(16) Chunk {
    static constexpr int kWords = 2 * sizeof(Element);
    u32 words[kWords];

    static DEVICE Chunk from(const auto& read) {
      float values[8] = {};
      read(values);
      Chunk chunk;
      store_vector<16 / sizeof(Element)>(reinterpret_cast<Element*>(chunk.words), values, true);
      return chunk;
    }
    DEVICE void load(const Element* from) { *this = *reinterpret_cast<const Chunk*>(from); }
    DEVICE void store(Element* to) const {
      EACH_LANE(kWords / 4) __stwb(reinterpret_cast<uint4*>(to) + lane, reinterpret_cast<const uint4*>(words)[lane]);
    }
  };

  /// A lane's share of 16 keys and their values.
  struct Rows {
    Chunk keys[2][kKeyChunks], values[4][kValueChunks];

    /// Of its values, and of its scores.
    static DEVICE int row_of(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }
    DEVICE void for_each_key(const auto& visit) {
      EACH_LANE(2 * kKeyChunks) {
        visit(keys[lane % 2][lane / 2], lane % 2 * 8 + int(threadIdx.x % 32 / 4), lane / 2 * 4 + int(threadIdx.x % 4));
      }
    }
    DEVICE void for_each_value(const auto& visit) {
      EACH_LANE(4 * kValueChunks) {
        visit(values[lane % 4][lane / 4], row_of(lane % 4), lane / 4 * 8 + int(threadIdx.x % 32 / 4));
      }
    }
  };

  /// In a chunk's place. The weights will have pushed the cache out of L2.
  struct Prefetch {
    static DEVICE void load(const Element* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }
  };

  struct alignas(16) Partial {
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

  /// `in_clusters`, the parts of a unit send each other their results. Otherwise merge() follows if there are several.
  static DEVICE void run(const Arguments& a, int parts, int in_clusters) {
    release_next_kernel();
    const FewQueries own(a, parts, blockIdx.x / parts);
    // Neighbouring rows go to different blocks, so that few keys still spread over them all.
    const int part = blockIdx.x % parts, first = (threadIdx.x / 32 * parts + part) * 16;
#pragma unroll 1
    for (int turn = 0; turn < kAhead; ++turn) own.prefetch(first + turn * parts * kAtOnce);
    __shared__ __align__(16) float partials[kWarps][kHeads][kPartial];
#if __CUDA_ARCH__ >= 900
    __shared__ u64 barrier;
    const Barrier arrived{shared_address(&barrier)};
    if (in_clusters) own.expect_parts(arrived, part);
#endif
    wait_for_previous_kernel();
    own.attend(partials[threadIdx.x / 32], part, first);
    __syncthreads();
#if __CUDA_ARCH__ >= 900
    if (in_clusters) return own.merge_in_cluster(partials[0][0], arrived, part);
#endif
    own.merge_warps(partials[0][0], part);
  }

  static DEVICE void merge(const Arguments& a, int parts) {
    release_next_kernel();
    wait_for_previous_kernel();
    const FewQueries own(a, parts, blockIdx.x);
    for (int at = threadIdx.x; at < kResults; at += kThreads) own.finish(merge_at(own.workspace(0), parts, at), at);
  }

 private:
  /// Spare heads of the last bunch repeat the group's last.
  DEVICE Index head(int index) const { return group * kGroup + min(int(bunch) * kHeads + index, kGroup - 1); }
  DEVICE Index head_in_batch(int index) const { return batch * Operands::groups(a) * kGroup + head(index); }
  DEVICE int keys() const { return Operands::keys(a); }
  DEVICE bool stores() const { return query == 0 && bunch == 0; }  ///< The cache, which all of a group's units read.
  DEVICE float* workspace(int part) const {
    return static_cast<float*>(a.workspace) + (i64(unit) * parts + part) * kHeads * kPartial;
  }
  static DEVICE float weight(float score, float peak) { return score == minus_infinity() ? 0 : __expf(score - peak); }

  DEVICE void prefetch(int first) const {
    constexpr int kStride = 64 / sizeof(Element);
    EACH_LANE(4 * kLanes / kStride) {
      const int row = first + threadIdx.x % 32 / 2, column = (2 * lane + threadIdx.x % 2) * kStride;
      Operands::old_key(a, batch, group, row, column, Prefetch());
      Operands::old_value(a, batch, group, row, column, Prefetch());
    }
  }

  DEVICE void attend(float (&own)[kHeads][kPartial], int part, int first) const {
    __shared__ Chunk queries[kHeads][kLanes], last_row[2][kLanes];
    const int own_head = threadIdx.x % 32 / 4;

    // The sums are transposed: their rows are columns of the values, and a lane has them for two heads.
    float sums[kValueChunks][4][4] = {}, peak = minus_infinity(), total = 0;
#pragma unroll 1
    for (int turn = 0; turn == 0 || first < keys(); first += parts * kAtOnce, ++turn) {
      float biases[4] = {};
      EACH_LANE(4 * Problem::kHasBias) {
        biases[lane] = Operands::bias(a, head_in_batch(own_head), query, min(first + Rows::row_of(lane), keys() - 1));
      }
      Rows rows{};
      const bool is_old = read_as_old(rows, first);
      const i64 seen = Problem::kIsCausal ? query + Operands::horizon(a, head_in_batch(0)) + 1 : keys();
      // The last warps are the likeliest to have no keys, so they work out the query while the others read.
      if (const int chunk = kThreads - 1 - threadIdx.x; turn == 0 && chunk < kHeads * kLanes) {
        queries[chunk / kLanes][chunk % kLanes] = Chunk::from(
            [&](float* to) { Operands::query(a, batch, head(chunk / kLanes), query, chunk % kLanes * 8, to); });
      }
      // The last row is nearly always the new one, so it is worked out before that is known.
      if (const u32 chunk = threadIdx.x - kThreads / 2 + 32;
          turn == 0 && chunk < kLanes && (keys() - 1) / 16 % parts == part)
        work_out(keys() - 1, 8 * chunk, last_row[0][chunk], last_row[1][chunk]);
      if (turn == 0) __syncthreads();
      if (first < keys()) settle(rows, first, is_old, last_row);
      const int end = min(seen, i64(keys()));
      if (first >= end) continue;

      float scores[4];
      score(scores, queries[min(own_head, kHeads - 1)], rows);
      const float last_peak = peak;
      EACH_LANE(4) {
        scores[lane] = biases[lane] <= kMasking ? biases[lane] : scores[lane] * Problem::kScale + biases[lane];
        if (first + Rows::row_of(lane) >= end) scores[lane] = minus_infinity();
        peak = fmaxf(peak, scores[lane]);
      }
      EACH_LANE(2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 1 + lane));
      const float old = weight(last_peak, peak);
      total *= old;
      EACH_LANE(4) total += scores[lane] = weight(scores[lane], peak);
      const float olds[] = {__shfl_sync(~0u, old, threadIdx.x % 4 * 8), __shfl_sync(~0u, old, threadIdx.x % 4 * 8 + 4)};
      EACH_LANE(16 * kValueChunks) sums[lane / 16][lane / 4 % 4][lane % 4] *= olds[lane % 2];
      mix(sums, scores, rows);
    }

    EACH_LANE(2) total += __shfl_xor_sync(~0u, total, 1 + lane);
    if (own_head < kHeads) own[own_head][kColumns] = peak, own[own_head][kColumns + 1] = total;
#pragma unroll
    for (int i = 0; i < 2 * kValueChunks; ++i) {
      const int to = threadIdx.x % 4 * 2 + i % 2, column = i / 2 * 64 + own_head * 8;
      float run[8];
      EACH_LANE(8) run[lane] = sums[i / 2][lane / 2][lane % 2 * 2 + i % 2];
      store_vector<4>(own[to] + column, run, to < kHeads && column < kColumns);
    }
  }

  /// Most rows are old, so all are read as that before they are known to be. Returns whether row `lane % 16` is.
  DEVICE bool read_as_old(Rows& rows, int first) const {
    rows.for_each_key([&](Chunk& chunk, int row, int index) {
      Operands::old_key(a, batch, group, Index(first) + row, 8 * index, chunk);
    });
    rows.for_each_value([&](Chunk& chunk, int row, int index) {
      Operands::old_value(a, batch, group, Index(first) + row, 8 * index, chunk);
    });
    const int row = first + threadIdx.x % 16;
    return Operands::is_old(a, batch, group, min(row, keys() - 1), 0) && row < keys();
  }

  /// Puts the other rows right, and writes the cache.
  DEVICE void settle(Rows& rows, int first, bool is_old, const Chunk (&last_row)[2][kLanes]) const {
    prefetch(first + kAhead * parts * kAtOnce);
    u32 fresh = __ballot_sync(~0u, !is_old) & 0xffff;
    if (const int last = keys() - 1 - first; last < 16) {
      fresh &= (1 << last) - 1;
      rows.for_each_key([&](Chunk& chunk, int row, int index) {
        if (row == last) chunk = last_row[0][index];
      });
      rows.for_each_value([&](Chunk& chunk, int row, int index) {
        if (row == last) chunk = last_row[1][index];
        if (row > last) chunk = {};  // With no weight, it must still not be NaN.
      });
    }
    renew(rows, first, fresh);
    if (!stores() || Operands::is_in_place(a)) return;
    rows.for_each_key([&](const Chunk& chunk, int row, int index) {
      if (first + row < keys()) Operands::keep_key(a, batch, group, first + row, 8 * index, chunk);
    });
    rows.for_each_value([&](const Chunk& chunk, int row, int index) {
      if (first + row < keys()) Operands::keep_value(a, batch, group, first + row, 8 * index, chunk);
    });
  }

  DEVICE void work_out(int row, int column, Chunk& to_key, Chunk& to_value) const {
    const Chunk key = Chunk::from([&](float* to) { Operands::key(a, batch, group, row, column, to); });
    const Chunk value = Chunk::from([&](float* to) { Operands::value(a, batch, group, row, column, to); });
    to_key = key, to_value = value;
    if (!stores()) return;
    Operands::keep_key(a, batch, group, row, column, key);
    Operands::keep_value(a, batch, group, row, column, value);
  }

  /// Works out the rows that have a bit in `fresh`, a few at a time, and deals them to the lanes that hold them.
  DEVICE void renew(Rows& rows, int first, u32 fresh) const {
    constexpr int kAbreast = 32 / kLanes;
    __shared__ Chunk dealt[kWarps][2][32];
    auto& [new_keys, new_values] = dealt[threadIdx.x / 32];
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    while (fresh != 0) {
      const int start = __ffs(fresh) - 1, own = start + lane / kLanes;
      const u32 these = fresh & ((1 << kAbreast) - 1) << start;
      if (these >> own & 1) work_out(first + own, lane % kLanes * 8, new_keys[lane], new_values[lane]);
      __syncwarp();
      const auto take_from = [&](const Chunk* from) {
        return [=](Chunk& chunk, int row, int index) {
          if (these >> row & 1) chunk = from[(row - start) * kLanes + index];
        };
      };
      rows.for_each_key(take_from(new_keys));
      rows.for_each_value(take_from(new_values));
      __syncwarp();
      fresh &= ~these;
    }
  }

  static DEVICE void score(float (&scores)[4], const Chunk* query, const Rows& rows) {
    float blocks[2][4] = {};  // Their last eight rows are spare.
#pragma unroll
    for (int i = 0; i < kKeyChunks; ++i) {
      const Chunk own = query[4 * i + threadIdx.x % 4];
      EACH_LANE(Chunk::kWords) {
        const int word = lane / 2 * 2;
        multiply_fragments<Element>(blocks[lane % 2], {own.words[word], 0, own.words[word + 1], 0},
                                    rows.keys[lane % 2][i].words + word);
      }
    }
    EACH_LANE(4) scores[lane] = blocks[lane / 2][lane % 2];
  }

  static DEVICE void mix(float (&sums)[kValueChunks][4][4], const float (&weights)[4], const Rows& rows) {
#pragma unroll
    for (int i = 0; i < 4 * kValueChunks; ++i) {
      const auto word = [&](int row, int index) { return rows.values[row][i / 4].words[index]; };
      const int pair = i % 4;
      if constexpr (sizeof(Element) == 2) {
        const u32 right[] = {Element::pack(weights[0], weights[1]), Element::pack(weights[2], weights[3])};
        u32 left[4];
        EACH_LANE(4) left[lane] = __byte_perm(word(lane & 2, pair), word(lane | 1, pair), lane % 2 ? 0x7632 : 0x5410);
        multiply_fragments<Element>(sums[i / 4][pair], left, right);
      } else {
#pragma unroll
        for (int row = 0; row < 4; row += 2) {
          const u32 right[] = {__float_as_uint(weights[row]), __float_as_uint(weights[row + 1])};
          u32 left[4];
          EACH_LANE(4) left[lane] = word(row + lane / 2, 2 * pair + lane % 2);
          multiply_fragments<Element>(sums[i / 4][pair], left, right);
        }
      }
    }
  }

  DEVICE void merge_warps(const float* partials, int part) const {
    for (int at = threadIdx.x; at < kResults; at += kThreads) {
      const Partial merged = merge_at(partials, kWarps, at);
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

  /// Each block of a cluster finishes so many of the results.
  DEVICE int share() const { return (kResults + parts - 1) / parts; }
  DEVICE int share_of(int part) const { return max(min(share(), kResults - part * share()), 0); }

  DEVICE void expect_parts(Barrier arrived, int part) const {
    if (threadIdx.x == 0) {
      arrived.init(1);
      publish_barriers();
      arrived.arrive_expecting(share_of(part) * parts * sizeof(Partial));
    }
    sync_cluster();
  }

  DEVICE void merge_in_cluster(const float* partials, Barrier arrived, int part) const {
    extern __shared__ uint4 received[];  // Partials, as [part][share].
    for (int at = threadIdx.x; at < kResults; at += kThreads) {
      const Partial own = merge_at(partials, kWarps, at);
      send_vector(shared_address(received + part * share() + at % share()), {own.sum, own.peak, own.total}, arrived,
                  at / share());
    }
    for (int at = threadIdx.x; at < share_of(part); at += kThreads) {
      arrived.wait(0);
      const auto read = [&](int from) { return reinterpret_cast<const Partial*>(received)[from * share() + at]; };
      finish(combine(parts, read), part * share() + at);
    }
  }

  static DEVICE Partial merge_at(const float* partials, int count, int at) {
    return combine(count, [&](int part) {
      const float* from = partials + (part * kHeads + at / kColumns) * kPartial;
      return Partial{from[at % kColumns], from[kColumns], from[kColumns + 1]};
    });
  }

  /// Reads eight parts at a time, so that their loads overlap.
  static DEVICE Partial combine(int count, const auto& read) {
    Partial merged;
    for (int first = 0; first < count; first += 8) {
      Partial each[8];
      float peak = merged.peak;
      EACH_LANE(8) {
        if (first + lane < count) each[lane] = read(first + lane);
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

  DEVICE void finish(const Partial& merged, int at) const {
    if (bunch * kHeads + at / kColumns >= kGroup) return;
    const float value = Problem::kZeroEmptyRows && merged.total == 0 ? 0 : merged.sum / merged.total;
    Operands::store(a, head_in_batch(at / kColumns), query, at % kColumns, value);
  }
};
