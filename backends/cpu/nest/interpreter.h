// Runs any Nest. Instead of generating code, it interprets each instruction over a block of up to a thousand points.
#pragma once

#include "plan/backend.h"

namespace ingot::cpu {

/// For a task with no anchor. Results do not depend on the number of threads.
BoundKernel bind_nest(const Task& task, const Bindings& symbols, int threads);

/// Whether a parallel axis has no points, so that there is nothing to do.
bool is_empty(const Task& task, const Bindings& symbols);

}  // namespace ingot::cpu
