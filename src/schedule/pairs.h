// Neighbouring steps that one kernel might do together. Whether it does is the tuner's choice.
#pragma once

#include <functional>
#include <map>

#include "plan/plan.h"

namespace ingot {

/// The routine of each pair, by its first step.
using Pairs = std::map<int, int>;
using Microseconds = std::function<double(const Task&)>;

/// A pair's time over that of its parts.
inline double ratio_to_parts(const Task& pair, const Microseconds& time) {
  return time(pair) / (time(pair.parts[0]) + time(pair.parts[1]));
}

/// Finds each Conv or MatMul that feeds another, a Pool or Moments. Of those that have a chance by the `estimate`, and
/// overlap none with a better one, it adds a routine for each that `is_wanted`.
Pairs add_pairs(Plan& plan, const Microseconds& estimate, const std::function<bool(const Task& pair)>& is_wanted);

/// The same for every pair that has a kernel, however slow, so that those kernels can be checked.
inline Pairs add_possible_pairs(Plan& plan, const Microseconds& estimate) {
  const auto favoured = [&](const Task& task) { return estimate(task) * (task.is_pair() ? 0.1 : 1); };
  return add_pairs(plan, favoured, [](const Task&) { return true; });
}

/// Makes one step of each pair, and drops the routines that are then unused.
void join_pairs(Plan& plan, const Pairs& pairs);

}  // namespace ingot
