#include "signals.h"

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <optional>

namespace ingot::python {
namespace {

using Clock = std::chrono::steady_clock;

// Taking the GIL from a busy thread takes 5 ms.
constexpr std::chrono::milliseconds kBetweenChecks{100};

thread_local Clock::time_point next_check;
thread_local std::optional<nanobind::python_error> interruption;

// Python runs handlers on no other, and a daemon thread that asked for the GIL during an exit would be unwound.
bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace

bool no_handler_raises() {
  const Clock::time_point now = Clock::now();
  if (now < next_check) return true;
  next_check = now + kBetweenChecks;
  if (!is_main_thread()) return true;
  const nanobind::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() == 0) return true;
  interruption.emplace();
  return false;
}

bool restore_interruption() {
  if (!interruption) return false;
  interruption->restore();
  interruption.reset();
  return true;
}

}  // namespace ingot::python
