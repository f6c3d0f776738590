#pragma once

#include <array>
#include <mutex>

#include "serve/core/options.h"

namespace ingot_tools::serve {

/// What one version of a model has done since it was loaded.
struct Counts {
  struct Sum {
    std::uint64_t count = 0;
    Clock::duration time{};

    void add(Clock::duration more) { ++count, time += more; }
  };
  static constexpr std::array kBucketSeconds{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                             0.1,    0.25,  0.5,    1.0,   2.5,  10.0,  60.0};

  Sum succeeded, failed, queued, computed;  ///< Requests.
  std::map<std::int64_t, Sum> runs;         ///< By their number of rows.
  std::uint64_t tokens = 0;
  std::array<std::uint64_t, kBucketSeconds.size()> within{};  ///< Requests that succeeded in at most so long.
  std::chrono::system_clock::time_point last_request;

  std::uint64_t run_count() const;
  std::uint64_t row_count() const;
};

/// Any thread may use it.
class Statistics {
 public:
  void add_request(bool succeeded, Clock::time_point arrived);
  /// A run that has just ended, for requests that arrived at these times.
  void add_run(std::int64_t rows, Clock::time_point started, const std::vector<Clock::time_point>& arrivals);
  void add_token();
  Counts counts() const;

 private:
  mutable std::mutex mutex_;
  Counts counts_;
};

}  // namespace ingot_tools::serve
