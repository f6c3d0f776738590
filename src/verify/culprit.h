// Finds the first node at which two runs of one model part.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "verify/trace.h"

namespace ingot {

struct Finding {
  std::string reason;
  std::vector<std::string> fp32_nodes;  ///< Those that are in FP32 already and more, or none if more would not help.
};

/// `wanted` is the run in FP32, and `got` the engine's, whose `fp32_nodes` are sorted.
Finding find_culprit(const Graph& original, std::span<const TracedStep> wanted, std::span<const TracedStep> got,
                     double tolerance, const std::vector<std::string>& fp32_nodes);

/// For when the graph gives other outputs once it is simplified, even in FP32.
Finding blame_simplification(const Graph& original, std::span<const TracedStep> plain,
                             std::span<const TracedStep> simplified, double tolerance);

}  // namespace ingot
