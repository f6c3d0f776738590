#include "cpu/threads.h"

#include <atomic>

namespace ingot::cpu {
namespace {

std::atomic<int> claimants = 0;

// Follows the process's affinity mask and OMP_NUM_THREADS.
int core_count() {
  static const int count = omp_get_max_threads();
  return count;
}

}  // namespace

std::shared_ptr<void> claim_share() {
  thread_local int depth = 0;  // It has no destructor, so a static Context may still use it on exit.
  if (depth++ == 0) ++claimants;
  return {&claimants, [](void*) { claimants -= --depth == 0 ? 1 : 0; }};
}

int thread_limit(int requested) { return requested > 0 ? requested : core_count(); }

int thread_share(int requested, int limit) {
  return std::clamp(requested > 0 ? requested : core_count() / std::max(claimants.load(), 1), 1, limit);
}

}  // namespace ingot::cpu
