#include "conformance/runner/workers.h"

#ifdef _WIN32

std::vector<ingot::conformance::Outcome> ingot::conformance::run_in_workers(const Work& work, int /*jobs*/,
                                                                            unsigned /*seconds*/) {
  std::vector<Outcome> outcomes;
  for (int index = 0; index < work.count; ++index) {
    const Result result = work.run(index);
    work.report(index, result);
    outcomes.push_back(result.outcome);
  }
  return outcomes;
}

#else

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <span>
#include <system_error>

namespace ingot::conformance {
namespace {

/// One item's state, in memory that all the processes share. It starts as zeros.
struct Slot {
  std::atomic<pid_t> worker;
  bool finished;
  Outcome outcome;
};

void finish(std::span<Slot> slots, int index, const Work& work, const Result& result) {
  slots[index].outcome = result.outcome;
  slots[index].finished = true;
  work.report(index, result);
}

void start_worker(std::span<Slot> slots, unsigned seconds, const Work& work) {
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child > 0) return;
  for (int index = 0; index < work.count; ++index) {
    if (pid_t nobody = 0; !slots[index].worker.compare_exchange_strong(nobody, getpid())) continue;
    alarm(seconds);
    finish(slots, index, work, work.run(index));
    if (slots[index].outcome == Outcome::failed) break;
  }
  _exit(0);
}

std::string cause_of_end(int status) {
  if (!WIFSIGNALED(status)) return "exited with code " + std::to_string(WEXITSTATUS(status));
  return WTERMSIG(status) == SIGALRM ? "timed out" : std::string("crashed: ") + strsignal(WTERMSIG(status));
}

}  // namespace

std::vector<Outcome> run_in_workers(const Work& work, int jobs, unsigned seconds) {
  void* memory = mmap(nullptr, work.count * sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  const std::span slots(static_cast<Slot*>(memory), work.count);
  for (int job = 0; job < std::min(jobs, work.count); ++job) start_worker(slots, seconds, work);
  int status = 0;
  for (pid_t ended = 0; (ended = wait(&status)) > 0;) {
    for (int index = 0; index < work.count; ++index) {
      if (slots[index].worker != ended || slots[index].finished) continue;
      finish(slots, index, work, {Outcome::failed, cause_of_end(status)});
    }
    if (slots.back().worker == 0) start_worker(slots, seconds, work);
  }
  std::vector<Outcome> outcomes;
  for (const Slot& slot : slots) outcomes.push_back(slot.outcome);
  munmap(memory, slots.size_bytes());
  return outcomes;
}

}  // namespace ingot::conformance

#endif
