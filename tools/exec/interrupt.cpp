#include "interrupt.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include "common/console.h"

namespace ingot_tools::exec {
namespace {

std::atomic<bool> stop_requested = false, stop_expected = false;
sem_t stop_signal;  // One of the few things that a signal handler may touch.
std::mutex ending_mutex;

/// Loading, refitting, verifying and plugins have no way to be told to stop.
void end_unless_heeded() {
  constexpr unsigned kSecondsToHeed = 2;
  while (sem_wait(&stop_signal) != 0) {
  }
  sleep(kSecondsToHeed);
  if (keep_going()) return;
  const std::scoped_lock lock(ending_mutex);
  abandon(std::runtime_error("Interrupted"));
}

}  // namespace

void catch_interrupts() {
  sem_init(&stop_signal, 0, 0);
  std::thread(end_unless_heeded).detach();
  struct sigaction action{};
  action.sa_handler = [](int) {
    stop_requested = true;
    sem_post(&stop_signal);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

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
