#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include "plan/backend.h"

namespace ingot {

/// Whether running the task again leaves its outputs as they were.
bool is_repeatable(const Task& task);

/// Times work on one stream, in microseconds. The device must be entered, and each call waits for the stream.
class Stopwatch {
 public:
  /// `flipped` alternates between repeats, as Launch::backwards does between the steps of a plan.
  using Work = std::function<void(Handle stream, bool flipped)>;
  Stopwatch(Executor& executor, Handle stream);

  /// Runs `work` exactly once. The result includes the latency of launching it.
  double once(const Work& work) const;
  /// The time that `work`, which has run before, takes in the middle of a captured graph. It is repeated for about
  /// `budget` microseconds, unless a single run already takes longer than `hopeless`.
  double steady(const Work& work, double budget, double hopeless = std::numeric_limits<double>::infinity()) const;

 private:
  Executor& executor_;
  Handle stream_;
  std::vector<std::shared_ptr<void>> events_;
};

}  // namespace ingot
