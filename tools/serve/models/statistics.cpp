#include "serve/models/statistics.h"

namespace ingot_tools::serve {

std::uint64_t Counts::run_count() const {
  std::uint64_t total = 0;
  for (const auto& [rows, sum] : runs) total += sum.count;
  return total;
}

std::uint64_t Counts::row_count() const {
  std::uint64_t total = 0;
  for (const auto& [rows, sum] : runs) total += rows * sum.count;
  return total;
}

void Statistics::add_request(bool succeeded, Clock::time_point arrived) {
  const Clock::duration time = Clock::now() - arrived;
  const std::scoped_lock lock(mutex_);
  counts_.last_request = std::chrono::system_clock::now();
  (succeeded ? counts_.succeeded : counts_.failed).add(time);
  for (std::size_t i = 0; succeeded && i < counts_.within.size(); ++i)
    counts_.within[i] += time <= std::chrono::duration<double>(Counts::kBucketSeconds[i]);
}

void Statistics::add_run(std::int64_t rows, Clock::time_point started, const std::vector<Clock::time_point>& arrivals) {
  const Clock::duration time = Clock::now() - started;
  const std::scoped_lock lock(mutex_);
  counts_.runs[rows].add(time);
  for (const Clock::time_point arrived : arrivals) {
    counts_.queued.add(started - arrived);
    counts_.computed.add(time);
  }
}

void Statistics::add_token() {
  const std::scoped_lock lock(mutex_);
  ++counts_.tokens;
}

Counts Statistics::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace ingot_tools::serve
