// Threading, on the same OpenMP runtime as oneDNN so that the two never fight over the cores.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <memory>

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
  if (threads == 1 || count <= 1) {
    for (std::int64_t item = 0; item < count; ++item) work(item, 0);
    return;
  }
  // The whole team starts even for a few items, because OpenMP ends the threads that a smaller team leaves out.
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (std::int64_t item = 0; item < count; ++item) work(item, omp_get_thread_num());
}

inline std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
inline std::int64_t round_up(std::int64_t a, std::int64_t multiple) { return divide_up(a, multiple) * multiple; }

/// Cuts `total` into `parts` ranges whose sizes differ by at most one.
struct Split {
  std::int64_t total = 0, parts = 1;

  std::int64_t begin(std::int64_t part) const { return part * (total / parts) + std::min(part, total % parts); }
  std::int64_t size(std::int64_t part) const { return total / parts + (part < total % parts ? 1 : 0); }
  std::int64_t largest() const { return size(0); }
};

}  // namespace ingot::cpu
