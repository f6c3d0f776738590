// Combines updates into rows with no atomics, so that every run gives the same bits. ranking.cuh has sorted the updates
// by row, which makes those of each row a segment. So that a long one does not fall to a single thread, each aligned
// span of 32, 32^2 or 32^3 updates within one segment is combined first.
//
// Where updates are few for their rows, each first takes a place in its row's bucket, which costs far less than
// sorting. The sort then runs only if a bucket overflows.
#pragma once

#include "ranking.cuh"

/// As in scatter.cpp.
struct Segments {
  u32* starts;     ///< Of each row, and then of the updates that have none.
  void* spans[3];  ///< For each level, [span][width].
  u32* counts;     ///< Null, or of each row's bucket, and then whether any has overflowed.
  u32* buckets;    ///< [row][kBucket], in no order.
  i64 level;       ///< That this launch makes, from 1.
};

template <class P>
class Scatter {
  using Item = typename P::Item;
  using Sum = typename P::Sum;
  using Sums = Vector<Sum, P::kLanes>;

 public:
  static DEVICE void empty_buckets(const Arguments& a, const Segments& segments) {
    const i64 row = begin();
    if (row <= P::rows(a)) segments.counts[row] = 0;
  }

  static DEVICE void fill_buckets(const Arguments& a, const Segments& segments) {
    const i64 update = begin();
    if (update >= P::length(a)) return;
    const u64 row = a.in1[update];
    const u32 place = row < P::rows(a) ? atomicAdd(segments.counts + row, 1) : P::kBucket;
    if (place < P::kBucket) {
      segments.buckets[row * P::kBucket + place] = update;
    } else {
      atomicOr(segments.counts + P::rows(a), 1);
    }
  }

  static DEVICE void find_starts(const Arguments& a, const Segments& segments) {
    const i64 row = begin();
    if (row > P::rows(a) || has_buckets(a, segments)) return;
    u32 low = 0, high = P::length(a);
    while (low < high) {
      const u32 middle = (low + high) / 2;
      sorted(a)[middle].key < row ? low = middle + 1 : high = middle;
    }
    segments.starts[row] = low;
  }

  static DEVICE void combine_spans(const Arguments& a, const Segments& segments) {
    const i64 thread = begin(), first = thread / groups(a) << 5 * segments.level,
              end = first + (1 << 5 * segments.level);
    if (end > P::length(a) || has_buckets(a, segments) || sorted(a)[first].key != sorted(a)[end - 1].key) return;
    Sums sums;
    EACH_LANE(P::kLanes) sums.lanes[lane] = P::identity();
    add(a, segments, sums, segments.level - 1, first, end, thread % groups(a));
    static_cast<Sums*>(segments.spans[segments.level - 1])[thread] = sums;
  }

  static DEVICE void combine_rows(const Arguments& a, const Segments& segments) {
    const i64 thread = begin();
    if (thread >= i64(P::rows(a)) * groups(a)) return;
    const Index row = Index(thread) / groups(a), group = Index(thread) % groups(a);
    Sums sums = widened(a.in0, thread);
    if (has_buckets(a, segments)) {
      add_bucket(a, segments, sums, row, group);
      return store_vector<P::kLanes>(a.out0 + thread * P::kLanes, sums.lanes, true);
    }
    u32 next = segments.starts[row];
    const u32 end = segments.starts[row + 1];
    // Up through the levels for as long as whole spans fit, and down again.
    int level = 0;
    for (; level < 3; ++level) {
      const u32 span = 32u << 5 * level, aligned = (next + span - 1) / span * span;
      if (aligned + span > end) break;
      add(a, segments, sums, level, next, aligned, group), next = aligned;
    }
    for (; level >= 0; --level) {
      const u32 aligned = end >> 5 * level << 5 * level;
      add(a, segments, sums, level, next, aligned, group), next = aligned;
    }
    if constexpr (kIsFloat<Sum>) {
      if (segments.starts[P::rows(a)] < P::length(a))
        EACH_LANE(P::kLanes) sums.lanes[lane] = __uint_as_float(0x7fc00000);
    }
    store_vector<P::kLanes>(a.out0 + thread * P::kLanes, sums.lanes, true);
  }

 private:
  static DEVICE i64 begin() {
    release_next_kernel();
    wait_for_previous_kernel();
    return i64(blockIdx.x) * blockDim.x + threadIdx.x;
  }
  static DEVICE const Item* sorted(const Arguments& a) { return static_cast<const Item*>(a.workspace); }
  static DEVICE Index groups(const Arguments& a) { return P::width(a) / P::kLanes; }

  static DEVICE Sums widened(const auto* from, i64 group) {
    const auto stored = load_vector<P::kLanes, P::kLanes, false>(from + group * P::kLanes);
    Sums sums;
    EACH_LANE(P::kLanes) sums.lanes[lane] = Sum(stored.lanes[lane]);
    return sums;
  }

  static DEVICE bool has_buckets(const Arguments& a, const Segments& segments) {
    return segments.counts != nullptr && segments.counts[P::rows(a)] == 0;
  }

  /// In the order of the updates, as a segment would be.
  static DEVICE void add_bucket(const Arguments& a, const Segments& segments, Sums& sums, i64 row, Index group) {
    const u32 count = segments.counts[row];
    for (u32 taken = 0, least = 0; taken < count; ++taken) {
      u32 next = ~0u;
      for (u32 place = 0; place < count; ++place) {
        const u32 update = segments.buckets[row * P::kBucket + place];
        if (update >= least) next = min(next, update);
      }
      least = next + 1;
      const Sums more = widened(a.in2, i64(next) * groups(a) + group);
      EACH_LANE(P::kLanes) sums.lanes[lane] = P::combine(sums.lanes[lane], more.lanes[lane]);
    }
  }

  /// Takes in the updates from `first` to `end` as spans of one level. Level 0 is the updates themselves.
  static DEVICE void add(const Arguments& a, const Segments& segments, Sums& sums, int level, u32 first, u32 end,
                         Index group) {
    const auto* const spans = static_cast<const Sums*>(level == 1   ? segments.spans[0]
                                                       : level == 2 ? segments.spans[1]
                                                                    : segments.spans[2]);
#pragma unroll 4
    for (u32 i = first >> 5 * level; i < end >> 5 * level; ++i) {
      const Sums more =
          level == 0 ? widened(a.in2, i64(sorted(a)[i].index) * groups(a) + group) : spans[i64(i) * groups(a) + group];
      EACH_LANE(P::kLanes) sums.lanes[lane] = P::combine(sums.lanes[lane], more.lanes[lane]);
    }
  }
};
