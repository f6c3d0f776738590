// Running sums along lines. A team takes one part of a line a tile at a time, with a few neighbouring elements for each
// member. Where a line has several parts, a first kernel finds the total of each.
#pragma once

#include "team.cuh"

/// P reads with `load(a, line, index)`, and writes with `store(a, line, index, before, own, total)`. The last of those
/// is of the whole line, and is given only if `P::kNeedsTotal`.
template <class P>
class Scan {
  using Sum = typename P::Sum;
  using Members = Team<P::kTeam, P::kIsContiguous ? 1 : P::kThreads / P::kTeam, P::kThreads>;
  static constexpr int kTile = P::kTeam * P::kRun;

 public:
  static DEVICE void add_up(const Arguments& a) {
    const Scan scan(a);
    const Sum total = scan.total_of_part();
    if (scan.live && Members::member() == 0) scan.totals()[blockIdx.y] = total;
  }

  static DEVICE void run(const Arguments& a) {
    const Scan scan(a);
    Sum carry = P::identity(), total = carry;
    if constexpr (P::kParts > 1) carry = scan.total_of_parts(blockIdx.y);
    if constexpr (P::kNeedsTotal) total = P::kParts > 1 ? scan.total_of_parts(P::kParts) : scan.total_of_part();
    for (Index tile = scan.begin; tile < scan.end; tile += kTile) {
      const Index first = tile + Members::member() * P::kRun;
      Sum values[P::kRun], own = P::identity();
#pragma unroll
      for (int i = 0; i < P::kRun; ++i)
        own = P::combine(own, values[i] = first + i < scan.end ? P::load(a, scan.line, first + i) : P::identity());
      Sum before = Members::before(own, carry, combine());
#pragma unroll
      for (int i = 0; i < P::kRun; ++i) {
        if (scan.live && first + i < scan.end) P::store(a, scan.line, first + i, before, values[i], total);
        before = P::combine(before, values[i]);
      }
    }
    if constexpr (P::kNeedsTotal) {
      if (blockIdx.y == 0 && threadIdx.x == 0) P::store_total(a, total);
    }
  }

 private:
  DEVICE explicit Scan(const Arguments& arguments) : a(arguments) {
    release_next_kernel();
    wait_for_previous_kernel();
  }

  static DEVICE auto combine() {
    return [](Sum x, Sum y) { return P::combine(x, y); };
  }
  DEVICE Sum* totals() const { return static_cast<Sum*>(a.workspace) + i64(line) * P::kParts; }
  static DEVICE Sum total_of(Index first, Index last, auto value) {
    Sum own = P::identity();
#pragma unroll 8
    for (Index i = first + Members::member(); i < last; i += P::kTeam) own = P::combine(own, value(i));
    return Members::reduce(own, combine());
  }
  DEVICE Sum total_of_part() const {
    return total_of(begin, end, [&](Index i) { return P::load(a, line, i); });
  }
  DEVICE Sum total_of_parts(int count) const {
    return total_of(0, count, [&](Index i) { return totals()[i]; });
  }

  const Arguments& a;
  const Index number = Index(blockIdx.x) * Members::kPerBlock + Members::number();
  const bool live = number < P::lines(a);
  const Index line = live ? number : P::lines(a) - 1;
  const Index share = ((P::length(a) + kTile - 1) / kTile + P::kParts - 1) / P::kParts * kTile;
  const Index begin = min(i64(blockIdx.y) * share, i64(P::length(a))), end = min(begin + share, P::length(a));
};
