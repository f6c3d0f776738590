// How many threads a kernel gets, and how its work is cut up among them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "base/rounding.h"
#include "cpu/host/team.h"

namespace ingot::cpu {

/// Counts the calling thread as one that wants a share of the cores until the result is released. Calls nest.
std::shared_ptr<void> claim_share();

/// The most threads that a kernel bound for `requested` may use. Zero asks for all the cores.
int thread_limit(int requested);
/// The threads that a launch may use now: `requested`, or for zero an equal share of the cores. At most `limit`.
int thread_share(int requested, int limit);

/// Calls `work(item, thread)` for each item below `count`, with `thread` below `threads`. `work` must not throw.
template <class Work>
void for_each_item(int threads, std::int64_t count, const Work& work) {
  const auto call = [](const void* erased, std::int64_t item, int thread) noexcept {
    (*static_cast<const Work*>(erased))(item, thread);
  };
  share_items(threads, count, {&work, call});
}

/// Cuts `total` into `parts` ranges whose sizes differ by at most one.
struct Split {
  std::int64_t total = 0, parts = 1;

  std::int64_t begin(std::int64_t part) const { return part * (total / parts) + std::min(part, total % parts); }
  std::int64_t size(std::int64_t part) const { return total / parts + (part < total % parts ? 1 : 0); }
  std::int64_t largest() const { return size(0); }
};

}  // namespace ingot::cpu
