#include "interrupt.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/platform/platform.h"
#include "common/console.h"

namespace ingot_tools::exec {
namespace {

std::atomic<bool> stop_requested = false, stop_expected = false;
std::mutex ending_mutex;

/// Loading, refitting, verifying and plugins have no way to be told to stop, so it ends the process unless it is
/// heeded.
void request_stop() {
  constexpr std::chrono::seconds kTimeToHeed{2};
  stop_requested = true;
  std::this_thread::sleep_for(kTimeToHeed);
  if (keep_going()) return;
  const std::scoped_lock lock(ending_mutex);
  abandon(std::runtime_error("Interrupted"));
}

}  // namespace

void catch_interrupts() { ingot::platform::on_interrupt(request_stop); }

bool interrupted() { return stop_requested; }

void expect_interrupt() {
  fail_if_interrupted();
  stop_expected = true;
}

bool keep_going() { return !stop_requested || stop_expected; }

void fail_if_interrupted() {
  if (!keep_going()) fail("Interrupted");
}

void uninterrupted(const std::function<void()>& work) {
  const std::scoped_lock lock(ending_mutex);
  work();
}

}  // namespace ingot_tools::exec
