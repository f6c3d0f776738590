// Compiling candidates is most of a large build, so it is spent where the plan's time goes.
#pragma once

#include <vector>

#include "schedule/pairs.h"

namespace ingot {

/// For each of the plan's routines, at most `effort`. Only a plan with very many of them gets less for any.
std::vector<int> efforts_for(const Plan& plan, int effort, const Microseconds& estimate);

}  // namespace ingot
