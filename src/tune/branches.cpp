#include "tune/branches.h"

#include <algorithm>

#include "base/logging.h"
#include "plan/lanes.h"
#include "plan/memory.h"

namespace ingot {
namespace {

/// The share of the time that the plan's lanes would save. `times` has that of each routine.
double saving_of(const Plan& plan, std::span<const double> times) {
  constexpr double kMostlyIdle = 4;  // Microseconds of each step, in which it starts and ends.
  std::vector<double> ends;
  double total = 0, idle = 0, longest = 0;
  for (const auto& [awaited, until] : order_of(plan)) {
    const Step& step = plan.steps[ends.size()];
    const double time = step.host_op ? 0 : times[step.routine];
    double start = 0;
    for (const int earlier : awaited) start = std::max(start, ends[earlier]);
    longest = std::max(longest, ends.emplace_back(start + std::min(time, kMostlyIdle)));
    idle += std::min(time, kMostlyIdle);
    total += time;
  }
  return total > 0 ? (idle - longest) / total : 0;
}

}  // namespace

void open_lanes(Plan& plan, const Bindings& typical, const Microseconds& estimate) {
  constexpr double kLeastSaving = 0.03;
  constexpr std::size_t kMostGrowth = 2, kTrifle = 32 << 20;
  for (const Step& step : plan.steps) {
    for (const auto& body : step.bodies) open_lanes(*body, typical, estimate);
  }
  std::vector<double> times;
  for (const Routine& routine : plan.routines) times.push_back(estimate(routine.task));
  const std::size_t in_line = scratch_bytes(plan, typical);
  for (plan.lanes = kMostLanes; plan.lanes > 1; plan.lanes /= 2) {
    const double saving = saving_of(plan, times);
    const std::size_t bytes = scratch_bytes(plan, typical);
    log(Severity::verbose, "{} lanes would save {:.1f}% of the time, and need {} bytes in place of {}", plan.lanes,
        100 * saving, bytes, in_line);
    if (saving >= kLeastSaving && bytes <= kMostGrowth * in_line + kTrifle) return;
  }
}

}  // namespace ingot
