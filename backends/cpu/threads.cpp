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
  // A static Context is destroyed after its thread's own variables, and by then needs no share.
  thread_local bool is_exiting = false;
  if (is_exiting) return nullptr;
  thread_local struct Held {
    ~Held() { is_exiting = true; }
    std::weak_ptr<void> claim;
  } held;
  std::shared_ptr<void> claim = held.claim.lock();
  if (!claim) {
    ++claimants;
    held.claim = claim = std::shared_ptr<void>(&claimants, [](void*) { --claimants; });
  }
  return claim;
}

int thread_limit(int requested) { return requested > 0 ? requested : core_count(); }

int thread_share(int requested, int limit) {
  return std::clamp(requested > 0 ? requested : core_count() / std::max(claimants.load(), 1), 1, limit);
}

}  // namespace ingot::cpu
