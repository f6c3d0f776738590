#include "base/fork.h"

#include "base/platform/platform.h"

namespace ingot {
namespace {

std::mutex fork_mutex;

[[maybe_unused]] const bool kHoldsForkMutex =
    platform::on_fork([] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); }, [] { fork_mutex.unlock(); });

}  // namespace

std::unique_lock<std::mutex> lock_against_forks() { return std::unique_lock(fork_mutex); }

}  // namespace ingot
