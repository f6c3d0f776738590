#pragma once

#include <system_under_test.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "lane.h"
#include "library.h"
#include "score.h"

namespace ingot_tools::harness {

/// LoadGen's system under test. Samples wait in one queue, and each lane has a thread that takes what is waiting as
/// soon as it is free, so batches grow with the load and need no timeout. SingleStream and MultiStream run on the
/// caller's own thread, because waking another would add to every latency.
class System final : public mlperf::SystemUnderTest {
 public:
  /// The library must outlive it, as must `score`, which may be null.
  System(const Options& options, const std::vector<Engines>& devices, const Library& library,
         std::vector<BatchSize> sizes, Score* score);
  ~System() override;

  const std::string& Name() override { return name_; }
  void IssueQuery(const std::vector<mlperf::QuerySample>& samples) override;
  void FlushQueries() override;

  /// Runs `count` loaded samples as one query that LoadGen does not see, and returns the seconds that they took.
  double time_query(std::size_t count);

  const std::vector<BatchSize>& sizes() const { return sizes_; }
  std::size_t loaded_count() const { return library_.loaded().size(); }
  std::size_t lane_count() const { return lanes_.size(); }
  /// How many batches of each size LoadGen's queries have made since the last call.
  std::map<std::int64_t, std::size_t> take_batch_counts();

 private:
  void add_lanes(const Options& options, const Engines& engines, std::size_t device);
  void serve(Lane& lane);
  /// Takes a batch from the queue and runs it, releasing the lock meanwhile.
  void run_batch(Lane& lane, std::unique_lock<std::mutex>& lock);
  void respond(std::span<const mlperf::QuerySample> samples, std::span<const ingot::Tensor> results) const;

  std::string name_ = "Ingot";
  const Library& library_;
  std::vector<BatchSize> sizes_;
  Score* score_;
  std::vector<std::unique_ptr<Lane>> lanes_;

  std::mutex mutex_;
  std::condition_variable has_work_, is_idle_;
  Library::Queue waiting_;
  std::size_t unfinished_ = 0;
  bool is_stopping_ = false;
  std::map<std::int64_t, std::size_t> batch_counts_;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace ingot_tools::harness
