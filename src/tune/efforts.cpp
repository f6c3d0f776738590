#include "tune/efforts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ingot {

std::vector<int> efforts_for(const Plan& plan, int effort, const Microseconds& estimate) {
  constexpr int kLesserEffort = 1, kUsualEffort = 3, kFullForEachEffort = 20;
  constexpr double kMinorShare = 0.3;  // Of the time. A second guess is seldom a tenth slower than the best.
  const int count = static_cast<int>(plan.routines.size()), spare = count - kFullForEachEffort * effort;
  std::vector<int> efforts(count, effort);
  if (effort <= kLesserEffort || effort > kUsualEffort || spare <= 0) return efforts;

  std::vector<double> times(count);
  for (const Step& step : plan.steps) {
    if (!step.host_op) ++times[step.routine];
  }
  for (int i = 0; i < count; ++i) times[i] = std::max(times[i], 1.0) * estimate(plan.routines[i].task);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return times[i]; });
  double left = kMinorShare * std::reduce(times.begin(), times.end());
  for (const int i : std::span(order).first(spare)) {
    left -= times[i];
    if (std::isfinite(left) && left >= 0) efforts[i] = kLesserEffort;
  }
  return efforts;
}

}  // namespace ingot
