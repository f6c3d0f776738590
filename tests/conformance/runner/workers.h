#pragma once

#include <functional>
#include <vector>

#include "conformance/runner/check.h"

namespace ingot::conformance {

struct Work {
  int count = 0;
  std::function<Result(int)> run;
  /// Called once for each item as soon as its result is known, in whichever process knows it.
  std::function<void(int, const Result&)> report;
};

/// Runs the items in `jobs` processes. One that crashes, takes over `seconds` on an item, or meets an error that may
/// have spoilt its device is replaced, so a fault costs only its own item. Call it before anything has started a thread
/// or opened a GPU. Windows has no fork(), so there they run one by one in this process.
std::vector<Outcome> run_in_workers(const Work& work, int jobs, unsigned seconds);

}  // namespace ingot::conformance
