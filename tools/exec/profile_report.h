#pragma once

#include "options.h"
#include "runner.h"

namespace ingotexec {

/// For --dumpProfile and --exportProfile: times each step over --iterations further runs.
void report_profile(Runner& runner, const Options& options);

}  // namespace ingotexec
