#include "cpu/host/threads.h"

#include <atomic>
#include <cstdlib>

#include "base/platform/platform.h"

namespace ingot::cpu {
namespace {

std::atomic<int> claimants = 0;

// OMP_NUM_THREADS is how job schedulers and Ray tell a process its share of a machine.
int core_count() {
  static const int count = [] {
    const char* given = std::getenv("OMP_NUM_THREADS");
    const int wanted = given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : 0;
    return wanted > 0 ? wanted : static_cast<int>(platform::usable_cores());
  }();
  return count;
}

// The threads that were running when a child was forked are not in it.
void forget_other_claimants() {
  const std::shared_ptr<void> own = claim_share();
  claimants = own ? 1 : 0;
}
[[maybe_unused]] const bool kForgetsClaimants = platform::on_fork(nullptr, nullptr, forget_other_claimants);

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
