#include "interrupt.h"

#include <atomic>
#include <csignal>

#include "console.h"

namespace ingotexec {
namespace {

std::atomic<bool> stop_requested = false;

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { stop_requested = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

bool interrupted() { return stop_requested; }

void fail_if_interrupted() {
  if (interrupted()) fail("Interrupted");
}

}  // namespace ingotexec
