#pragma once

#include "options.h"
#include "runner.h"

namespace ingot_tools::exec {

/// Prints the trace and the performance summary, and writes --exportTimes. The labels are the same on every device.
void report_timing(const Trace& trace, ingot::Device device, const Options& options);

/// Prints what the context holds on its device, and the most host memory that the process has used.
void report_memory(const Runner& runner);

}  // namespace ingot_tools::exec
