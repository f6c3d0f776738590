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
  thread_local std::weak_ptr<void> held;
  std::shared_ptr<void> claim = held.lock();
  if (!claim) {
    ++claimants;
    held = claim = std::shared_ptr<void>(&claimants, [](void*) { --claimants; });
  }
  return claim;
}

int thread_limit(int requested) { return requested > 0 ? requested : core_count(); }

int thread_share(int requested, int limit) {
  return std::clamp(requested > 0 ? requested : core_count() / std::max(claimants.load(), 1), 1, limit);
}

}  // namespace ingot::cpu
