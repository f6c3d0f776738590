#include "cpu/host/team.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>
#include "base/platform/platform.h"
#include "base/thread.h"

namespace ingot::cpu {
namespace {

/// How long a helper looks out for the next kernel before it sleeps. Meanwhile it yields to anything that can run.
constexpr std::chrono::microseconds kHelperPatience{1000};
/// How long the caller spins for a helper's last item. Yielding would cost it a whole time slice beside a busy process,
/// so then it sleeps, which frees its core for a helper that has lost its own.
constexpr std::chrono::microseconds kCallerPatience{200};
constexpr std::size_t kCacheLineBytes = 64;

thread_local bool is_sharing = false;

struct alignas(kCacheLineBytes) Items {
  std::int64_t count;
  ItemFunction function;
  std::atomic<std::int64_t> next = 0;

  void take(int thread) {
    const bool was_sharing = std::exchange(is_sharing, true);
    for (std::int64_t item = next++; item < count; item = next++) function.call(function.work, item, thread);
    is_sharing = was_sharing;
  }
};

class alignas(kCacheLineBytes) Helper {
 public:
  explicit Helper(int number) : thread_([this, number] { serve(number); }) {}
  ~Helper() { announce(State::dismissed); }

  void invite(Items& items) {
    items_ = &items;
    announce(State::invited);
  }

  /// Withdraws the invitation, or waits for the helper if it has accepted.
  void release() {
    if (State expected = State::invited; state_.compare_exchange_strong(expected, State::idle)) return;
    while (state_ == State::working) wait_while(State::working, kCallerPatience, [] { hwy::Pause(); });
  }

 private:
  enum class State : std::int32_t { idle, invited, working, dismissed };

  void serve(int number) {
    while (state_ != State::dismissed) {
      wait_while(State::idle, kHelperPatience, std::this_thread::yield);
      if (State expected = State::invited; state_.compare_exchange_strong(expected, State::working)) {
        items_->take(number);
        announce(State::idle);
      }
    }
  }

  void announce(State state) {
    state_ = state;
    if (sleepers_ > 0) platform::wake_sleepers(&state_);
  }

  /// May return early. It does not use std::atomic::wait(), which yields before it sleeps.
  void wait_while(State state, std::chrono::microseconds patience, void (*pause)()) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (std::chrono::steady_clock::now() < deadline) {
      if (state_ != state) return;
      pause();
    }
    ++sleepers_;
    platform::sleep_while(&state_, static_cast<std::int32_t>(state));
    --sleepers_;
  }

  std::atomic<State> state_ = State::idle;
  std::atomic<int> sleepers_ = 0;
  Items* items_ = nullptr;
  std::jthread thread_;  ///< Last, so that it starts after the rest and ends before them.
};

using Helpers = std::vector<std::unique_ptr<Helper>>;

/// Windows lets only one thread end at a time, so one that is ending cannot wait for another.
void dismiss_from_elsewhere(Helpers helpers) {
  try {
    start_thread([dismissed = std::move(helpers)](const auto&) {}).detach();
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the process is ending, and they have gone
  }
}

/// The calling thread's, or null once its variables have been destroyed, as they have in a static destructor.
Helpers* own_helpers() {
  thread_local bool is_exiting = false;
  if (is_exiting) return nullptr;
  thread_local struct Team {
    ~Team() {
      is_exiting = true;
      if (platform::kIsWindows && !helpers.empty()) dismiss_from_elsewhere(std::move(helpers));
    }
    Helpers helpers;
  } team;
  return &team.helpers;
}

/// A forked child has none of its parent's threads, so it must neither invite nor join them.
void abandon_helpers() {
  if (Helpers* helpers = own_helpers()) {
    for (std::unique_ptr<Helper>& helper : *helpers) std::ignore = helper.release();
    helpers->clear();
  }
}
[[maybe_unused]] const bool kAbandonsHelpers = platform::on_fork(nullptr, nullptr, abandon_helpers);

/// As many as can be had, up to `wanted`.
std::span<const std::unique_ptr<Helper>> recruit(std::int64_t wanted) {
  Helpers* helpers = wanted > 0 && !is_sharing ? own_helpers() : nullptr;
  if (helpers == nullptr) return {};
  try {
    while (std::ssize(*helpers) < wanted) helpers->push_back(std::make_unique<Helper>(helpers->size() + 1));
  } catch (const std::system_error&) {
    return *helpers;
  }
  return std::span(*helpers).first(wanted);
}

}  // namespace

void share_items(int threads, std::int64_t count, ItemFunction function) {
  Items items{count, function};
  const auto helpers = recruit(std::min<std::int64_t>(threads, count) - 1);
  for (const auto& helper : helpers) helper->invite(items);
  items.take(0);
  for (const auto& helper : helpers) helper->release();
}

bool is_sharing_items() { return is_sharing; }

}  // namespace ingot::cpu
