#pragma once

#include "options.h"
#include "runner.h"

namespace ingot_tools::exec {

/// Times each step over --iterations further runs, if any flag needs that. Returns the steps with their median times.
std::vector<ingot::StepTiming> report_profile(Runner& runner, const Options& options);

}  // namespace ingot_tools::exec
