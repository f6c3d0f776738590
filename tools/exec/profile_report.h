#pragma once

#include "options.h"
#include "runner.h"

namespace ingotexec {

/// Times each step over --iterations further runs, if any flag needs that. Returns the steps with their median times.
std::vector<ingot::StepTiming> report_profile(Runner& runner, const Options& options);

}  // namespace ingotexec
