// Steps that need nothing from each other may run side by side, each in one of the plan's lanes.
#pragma once

#include <vector>

#include "plan/plan.h"

namespace ingot {

inline constexpr int kMostLanes = 8;

struct StepOrder {
  std::vector<int> awaited;  ///< The earlier steps that must have ended. None of them follows from the others.
  int overlaps_until = 0;    ///< The last step that may start before this one ends, or else itself.
};

/// For each step. With one lane, each waits for the one before. A step of the host always waits for all.
std::vector<StepOrder> order_of(const Plan& plan);

}  // namespace ingot
