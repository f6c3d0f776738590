#pragma once

#include "plan/plan.h"

namespace ingot {

/// Moves the steps that read only constants to Plan::setup. What they make is too large to store in an engine file, as
/// expanded weights are, but kernels can still pack it.
Plan with_setup(Plan plan);

}  // namespace ingot
