#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "serve/models/facilities.h"
#include "serve/models/lane.h"
#include "serve/models/statistics.h"

namespace ingot_tools::serve {

/// One model's queue, and the threads that run it. Jobs share a batch only where the graph proves that each gets the
/// result that it would get alone.
class Batcher {
 public:
  struct Policy {
    std::int64_t most_rows;
    std::int64_t enough_rows;  ///< So many end the wait.
    Clock::duration wait;
    std::size_t most_waiting;
    int threads;
  };

  /// `replicas` may hold one engine many times. The references must outlive it.
  Batcher(std::span<const ingot::Engine> replicas, const Signature& signature, const Policy& policy,
          Statistics& statistics, Facilities& facilities);

  /// Refuses with 503 if the queue is full. Otherwise job.done is called later, on a thread that it must not hold up.
  void submit(Job job);
  std::size_t waiting() const;

 private:
  using Queue = std::list<Job>;
  struct Batch {
    std::vector<Queue::iterator> jobs;
    bool is_full = false;
  };

  std::int64_t most_rows_like(const Job& job) const;
  Batch next_batch();
  std::vector<Job> take(const std::stop_token& stop);
  void run(Lane& lane, std::span<Job> jobs);
  void work(const std::stop_token& stop, Lane& lane);

  const ingot::Engine engine_;
  const Signature& signature_;
  const Policy policy_;
  const bool may_share_;
  Statistics& statistics_;
  Facilities& facilities_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  Queue queue_;
  std::list<Lane> lanes_;
  std::vector<std::jthread> threads_;
};

}  // namespace ingot_tools::serve
