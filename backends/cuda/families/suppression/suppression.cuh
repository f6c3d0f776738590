// Non-maximum suppression of candidates that ranking.cuh has put in order. A block takes one line, a candidate to a
// thread. Its warps settle their own candidates in turn, and those after them then test theirs against the survivors.
#pragma once

#include "ranking.cuh"
#include "team.cuh"

/// No product here may fuse with a sum, since a box at the threshold must fall the same way on every device.
struct Box {
  float top, left, bottom, right;
  int kind;  ///< A box hides only those of its kind.

  template <bool kCentred>
  static DEVICE Box from(const auto* stored, int kind) {
    const float p[] = {float(stored[0]), float(stored[1]), float(stored[2]), float(stored[3])};
    if (kCentred) return {p[1] - p[3] / 2, p[0] - p[2] / 2, p[1] + p[3] / 2, p[0] + p[2] / 2, kind};
    const auto ordered = [](float x, float y) { return float2{y < x ? y : x, x < y ? y : x}; };
    const float2 down = ordered(p[0], p[2]), across = ordered(p[1], p[3]);
    return {down.x, across.x, down.y, across.y, kind};
  }
  DEVICE float area() const { return __fmul_rn(bottom - top, right - left); }
  DEVICE bool overlaps(const Box& other, float threshold) const {
    const Box shared{fmaxf(top, other.top), fmaxf(left, other.left), fminf(bottom, other.bottom),
                     fminf(right, other.right)};
    const bool meets = kind == other.kind && !(shared.bottom <= shared.top || shared.right <= shared.left);
    // Only a box close to the threshold needs the slow, exact division.
    const float joint = area() + other.area() - shared.area(), roughly = __fdividef(shared.area(), joint);
    const bool is_clear = fabsf(roughly - threshold) > 1e-5f && joint > 1e-30f && joint < 1e30f;
    if (meets && !is_clear) return shared.area() / joint > threshold;
    return meets && roughly > threshold;
  }
};

template <class P>
struct Suppression {
  using Item = typename P::Item;

  /// Moves each line's survivors to its start, and counts them.
  static DEVICE void suppress(const Arguments& a, int* counts) {
    __shared__ Box boxes[P::kThreads];
    __shared__ u32 survivors[P::kThreads / 32];
    release_next_kernel();
    wait_for_previous_kernel();
    const Index line = blockIdx.x;
    Item* const items = static_cast<Item*>(a.workspace) + line * P::kept(a);
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int limit = max(min(P::limit(a), i64(P::kept(a))), 0ll);
    const float threshold = P::overlap(a);
    int count = 0;
    for (Index first = 0; first < P::kept(a) && count < limit; first += P::kThreads) {
      const Item item = first + threadIdx.x < P::kept(a) ? items[first + threadIdx.x] : Item::padding(0);
      bool lives = !item.is_padding();
      const int candidates = __syncthreads_count(lives);
      if (candidates == 0) break;
      const Box own = lives ? P::box(a, line, item.index) : Box{};
      for (int earlier = 0; earlier < count; earlier += P::kThreads) {
        if (earlier + threadIdx.x < count) boxes[threadIdx.x] = P::box(a, line, items[earlier + threadIdx.x].index);
        __syncthreads();
        for (int i = 0; i < min(P::kThreads, count - earlier) && lives; ++i) lives = !own.overlaps(boxes[i], threshold);
        __syncthreads();
      }
      boxes[threadIdx.x] = own;
      __syncthreads();
      const auto hiders_in = [&](int group, u32 among) {
        u32 found = 0;
        for (u32 rest = lives ? among : 0; rest != 0;) {
          // Four at a time, so that they overlap. Where fewer are left, the first is tested again.
          const int first = __ffs(rest) - 1;
#pragma unroll
          for (int i = 0; i < 4; ++i, rest &= rest - 1) {
            const int other = rest != 0 ? __ffs(rest) - 1 : first;
            found |= u32(own.overlaps(boxes[32 * group + other], threshold)) << other;
          }
        }
        return found;
      };
      const u32 neighbours = hiders_in(warp, (1u << lane) - 1);
      for (int turn = 0; 32 * turn < candidates && count < limit; ++turn) {
        if (warp == turn) {
          // Each pass settles at least one more lane, and usually all.
          u32 alive = __ballot_sync(~0u, lives);
          for (u32 last = ~alive; alive != last;)
            last = alive, alive = __ballot_sync(~0u, lives && !(neighbours & last));
          const int place = count + __popc(alive & ((1u << lane) - 1));
          if (alive >> lane & 1 && place < limit) items[place] = item;
          if (lane == 0) survivors[turn] = alive;
        }
        __syncthreads();
        if (warp > turn) lives &= hiders_in(turn, survivors[turn]) == 0;
        count += __popc(survivors[turn]);
      }
    }
    if (threadIdx.x == 0) counts[line] = min(count, limit);
  }

  /// For op::Detect: a row of positions for each line.
  static DEVICE void list_positions(const Arguments& a, const int* counts) {
    release_next_kernel();
    wait_for_previous_kernel();
    const Item* const items = static_cast<const Item*>(a.workspace) + blockIdx.x * P::kept(a);
    for (i64 i = threadIdx.x; i < P::limit(a); i += P::kThreads) {
      a.out0[blockIdx.x * P::limit(a) + i] = i < counts[blockIdx.x] ? i64(items[i].index) : -1;
    }
  }

  /// For op::Nms: the lines' selections end to end, and then zeros.
  static DEVICE void list_selections(const Arguments& a, const int* counts) {
    release_next_kernel();
    wait_for_previous_kernel();
    const Index share = (P::lines(a) + gridDim.x - 1) / gridDim.x, first = blockIdx.x * share;
    i64 next = 0, total = 0;
    for (Index line = threadIdx.x; line < P::lines(a); line += P::kThreads) {
      total += counts[line], next += line < first ? counts[line] : 0;
    }
    const auto add_up = [](i64 own) { return Team<P::kThreads, 1, P::kThreads>::reduce(own, fn::add<i64>); };
    next = add_up(next), total = min(add_up(total), i64(P::room(a)));
    for (Index line = first; line < min(first + share, P::lines(a)); next += counts[line++]) {
      for (int i = threadIdx.x; i < counts[line] && next + i < total; i += P::kThreads) {
        i64* const row = a.out0 + 3 * (next + i);
        row[0] = line / P::classes(a), row[1] = line % P::classes(a);
        row[2] = static_cast<const Item*>(a.workspace)[line * P::kept(a) + i].index;
      }
    }
    const i64 thread = i64(blockIdx.x) * P::kThreads + threadIdx.x;
    for (i64 i = 3 * total + thread; i < 3ll * P::room(a); i += gridDim.x * P::kThreads) a.out0[i] = 0;
    if (thread == 0) *P::total(a) = total;
  }
};
