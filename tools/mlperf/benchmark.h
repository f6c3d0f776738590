#pragma once

#include <test_settings.h>

#include "library.h"
#include "outcome.h"
#include "system.h"

namespace ingot_tools::harness {

/// Runs LoadGen on a system, as often as it takes to find the load that the user has not set.
class Benchmark {
 public:
  Benchmark(const Options& options, System& system, Library& library, bool has_stand_ins);

  void run_accuracy(const mlperf::TestSettings& settings);
  /// Prints the result, or why there is none. Returns whether it is valid.
  bool run_performance(mlperf::TestSettings settings);

 private:
  void start_test(const mlperf::TestSettings& settings, bool prints_summary);
  Outcome run(const mlperf::TestSettings& settings, bool prints_summary);
  /// Corrects the rate and runs again if the warm-up or the search has misjudged it.
  Outcome run_until_valid(mlperf::TestSettings settings);
  /// The highest Server rate below `peak` that short trials pass at, less a margin.
  double search_server_rate(mlperf::TestSettings settings, double peak);
  void report_batches();

  const Options& options_;
  System& system_;
  Library& library_;
  bool has_stand_ins_;
};

}  // namespace ingot_tools::harness
