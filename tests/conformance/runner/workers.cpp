#include "conformance/runner/workers.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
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
  std::array<char, 1000> detail;

  void finish(const Result& result) {
    outcome = result.outcome;
    result.detail.copy(detail.data(), detail.size() - 1);
    finished = true;
  }
};

void start_worker(std::span<Slot> slots, unsigned seconds, const std::function<Result(int)>& work) {
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child > 0) return;
  for (int index = 0; index < std::ssize(slots); ++index) {
    if (pid_t nobody = 0; !slots[index].worker.compare_exchange_strong(nobody, getpid())) continue;
    alarm(seconds);
    slots[index].finish(work(index));
    if (slots[index].outcome == Outcome::failed) break;
  }
  _exit(0);
}

}  // namespace

std::vector<Result> run_in_workers(int count, int jobs, unsigned seconds, const std::function<Result(int)>& work) {
  void* memory = mmap(nullptr, count * sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  const std::span slots(static_cast<Slot*>(memory), count);
  for (int job = 0; job < std::min(jobs, count); ++job) start_worker(slots, seconds, work);
  int status = 0;
  for (pid_t ended = 0; (ended = wait(&status)) > 0;) {
    for (Slot& slot : slots) {
      if (slot.worker != ended || slot.finished) continue;
      const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
      slot.finish({Outcome::failed, signal == SIGALRM ? "timed out" : std::string("crashed: ") + strsignal(signal)});
    }
    if (slots.back().worker == 0) start_worker(slots, seconds, work);
  }
  std::vector<Result> results;
  for (const Slot& slot : slots) results.push_back({slot.outcome, slot.detail.data()});
  munmap(memory, slots.size_bytes());
  return results;
}

}  // namespace ingot::conformance
