// Puts the least items of each line in order. The problem, P, gives `Item`, `item(a, line, index)`, `is_wanted(item)`
// and the sizes that ranking.cpp prints, and may have `put(a, line, rank, item)` to take the result.
//
// Blocks first make sorted runs. Each streams through a chunk of a line and keeps only the items that could still be
// among the least, so a short result costs little more than reading. Runs are then merged: an item's rank is the sum of
// its ranks in all of them, which it finds alone.
#pragma once

#include "scalar.cuh"

/// Bits in the order of the values, with NaN last.
template <class T>
DEVICE auto order_of(T value) {
  if constexpr (kSame<T, double>) {
    const u64 bits = __double_as_longlong(value + 0.0);  // Adding zero makes -0 equal to 0.
    return value != value ? ~0ull : bits >> 63 ? ~bits : bits | 1ull << 63;
  } else if constexpr (kSame<T, float>) {
    const u32 bits = __float_as_uint(__fadd_rn(value, 0.f));
    return value != value ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
  } else if constexpr (sizeof(T) == 8) {
    return u64(value) ^ u64(kSame<T, i64>) << 63;
  } else {
    return u32(value) ^ u32(kSame<T, int>) << 31;
  }
}

/// Indices break ties, so no two items of a line are equal and the order is stable.
template <class Key>
struct alignas(2 * sizeof(Key)) Keyed {
  u32 index;
  Key key;

  /// Stands after all real items, in the place of one that was not wanted.
  static DEVICE Keyed padding(u32 place) { return {place | 1u << 31, ~Key(0)}; }
  DEVICE bool is_padding() const { return index >> 31; }
  DEVICE bool operator<(const Keyed& other) const {
    if constexpr (sizeof(Key) == 4) return (u64(key) << 32 | index) < (u64(other.key) << 32 | other.index);
    return key < other.key || (key == other.key && index < other.index);
  }
  DEVICE Keyed of_lane_xor(int mask) const {
    return {__shfl_xor_sync(~0u, index, mask), __shfl_xor_sync(~0u, key, mask)};
  }
};

/// Each line has `total` items, in sorted runs of `length` but for a shorter last one.
struct Runs {
  void* items;
  u32 length, total;
};

/// As in ranking.cpp.
struct Round {
  Runs from, to;
  u32 fan;          ///< Items, or runs, that make one new run.
  const u32* need;  ///< If not null, nothing is done while it holds 0.

  DEVICE bool is_needless() const { return need != nullptr && *need == 0; }
};

template <class P>
class Ranking {
  using Item = typename P::Item;
  static constexpr int kOwn = 4, kThreads = P::kCapacity / kOwn;

 public:
  /// For short lines, in place of all else: a thread counts the items that come before its own.
  static DEVICE void count(const Arguments& a, const Round& round) {
    release_next_kernel();
    wait_for_previous_kernel();
    if (round.is_needless()) return;
    const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x, line = thread / P::length(a);
    if (line >= P::lines(a)) return;
    const auto item_at = [&](u32 index) {
      const Item item = P::item(a, line, index);
      return P::is_wanted(a, item) ? item : Item::padding(index);
    };
    const Item own = item_at(thread % P::length(a));
    u32 rank = 0;
#pragma unroll 8
    for (u32 index = 0; index < P::length(a); ++index) rank += item_at(index) < own;
    if (rank < round.to.total) put(a, round, line, rank, own);
  }

  static DEVICE void make_runs(const Arguments& a, const Round& round) {
    constexpr int kLoads = 8;
    extern __shared__ __align__(16) u8 shared[];
    __shared__ u32 taken;
    Item* const items = reinterpret_cast<Item*>(shared);
    release_next_kernel();
    const u32 chunks = (round.from.total + round.fan - 1) / round.fan, chunk = blockIdx.x % chunks;
    const u32 begin = chunk * round.fan, end = min(begin + round.fan, round.from.total), kept = round.to.length;
    const Index line = blockIdx.x / chunks;
    if (threadIdx.x == 0) taken = 0;
    __syncthreads();
    wait_for_previous_kernel();
    if (round.is_needless()) return;

    Item bar = Item::padding(~0u);
    for (u32 first = begin; first < end; first += kLoads * kThreads) {
      Item next[kLoads];
      u32 waiting = 0;
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const u32 index = first + i * kThreads + threadIdx.x;
        next[i] = P::item(a, line, min(index, end - 1));
        waiting |= u32(index < end && P::is_wanted(a, next[i])) << i;
      }
      while (true) {
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
          if (!(waiting >> i & 1)) continue;
          if (next[i] < bar) {
            const u32 slot = atomicAdd(&taken, 1);
            if (slot >= P::kCapacity) continue;
            items[slot] = next[i];
          }
          waiting ^= 1 << i;
        }
        if (!__syncthreads_or(waiting)) break;
        if (threadIdx.x == 0) taken = kept;
        sort(items, P::kCapacity);
        bar = items[kept - 1];
      }
    }
    const u32 count = taken;
    sort(items, count);
    for (u32 rank = threadIdx.x; rank < min(kept, end - begin); rank += kThreads) {
      put(a, round, line, chunk * kept + rank, rank < count ? items[rank] : Item::padding(begin + rank));
    }
  }

  static DEVICE void merge(const Arguments& a, const Round& round) {
    release_next_kernel();
    wait_for_previous_kernel();
    if (round.is_needless()) return;
    const u32 total = round.from.total, length = round.from.length;
    const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x, line = thread / total;
    if (line >= P::lines(a)) return;
    const Item* items = static_cast<const Item*>(round.from.items) + line * total;
    const u32 place = thread % total, run = place / length, group = run / P::kFan;
    const Item own = items[place];
    // The searches advance together, so that their loads overlap. Without the empty statements, the compiler would save
    // registers by working each address out afresh, at four times the cost.
    u32 places[P::kFan - 1], ends[P::kFan - 1], rank = place - run * length;
#pragma unroll
    for (u32 i = 0; i < P::kFan - 1; ++i) {
      places[i] = min((group * P::kFan + i + (i >= run % P::kFan)) * length, total);
      ends[i] = min(places[i] + length, total), rank -= places[i];
      asm volatile("" : "+r"(ends[i]), "+l"(items));
    }
    for (u32 step = 1u << (31 - __clz(length)); step > 0; step /= 2) {
      Item tried[P::kFan - 1];
#pragma unroll
      for (int i = 0; i < P::kFan - 1; ++i) tried[i] = (items - 1)[min(places[i] + step, ends[i])];
#pragma unroll
      for (int i = 0; i < P::kFan - 1; ++i) places[i] = tried[i] < own ? min(places[i] + step, ends[i]) : places[i];
    }
#pragma unroll
    for (const u32 found : places) rank += found;
    if (rank < round.to.length) put(a, round, line, group * round.to.length + rank, own);
  }

 private:
  static DEVICE void put(const Arguments& a, const Round& round, Index line, u32 place, Item item) {
    if constexpr (requires { P::put(a, line, place, item); }) {
      if (round.to.items == nullptr) return P::put(a, line, place, item);
    }
    static_cast<Item*>(round.to.items)[line * round.to.total + place] = item;
  }

  /// A bitonic network, in which only exchanges between warps pass through shared memory.
  static DEVICE void sort(Item* items, u32 count) {
    const u32 first = kOwn * threadIdx.x;
    const bool takes_part = first / (32 * kOwn) * (32 * kOwn) < 2 * count;
    Item own[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) own[i] = first + i < count ? items[first + i] : Item::padding(~0u);
    const auto order = [&](int i, int j, bool ascends) {
      const Item x = own[i], y = own[j];
      if (y < x == ascends) own[i] = y, own[j] = x;
    };
    order(0, 1, true), order(2, 3, false);
    for (u32 size = kOwn; size / 2 < count; size *= 2) {
      const bool ascends = (first & size) == 0;
      for (u32 mask = size / 2 / kOwn; mask > 0; mask /= 2) {
        if (mask >= 32) {
          __syncthreads();
#pragma unroll
          for (int i = 0; i < kOwn && takes_part; ++i) items[i * kThreads + threadIdx.x] = own[i];
          __syncthreads();
        }
        if (!takes_part) continue;
        const bool keeps_less = ((threadIdx.x & mask) == 0) == ascends;
#pragma unroll
        for (int i = 0; i < kOwn; ++i) {
          const Item other = mask >= 32 ? items[i * kThreads + (threadIdx.x ^ mask)] : own[i].of_lane_xor(mask);
          if (other < own[i] == keeps_less) own[i] = other;
        }
      }
      order(0, 2, ascends), order(1, 3, ascends), order(0, 1, ascends), order(2, 3, ascends);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kOwn; ++i) items[first + i] = own[i];
    __syncthreads();
  }
};
