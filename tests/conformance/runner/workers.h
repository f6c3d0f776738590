#pragma once

#include <functional>
#include <vector>

#include "conformance/runner/check.h"

namespace ingot::conformance {

/// Runs `work(0)` to `work(count - 1)` in `jobs` processes. One that crashes, takes over `seconds` on an item, or meets
/// an error that may have spoilt its device is replaced, so a fault costs only its own item. Call it before anything
/// has started a thread or opened a GPU.
std::vector<Result> run_in_workers(int count, int jobs, unsigned seconds, const std::function<Result(int)>& work);

}  // namespace ingot::conformance
