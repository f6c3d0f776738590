#pragma once

#include "serve/core/options.h"
#include "serve/models/config.h"

namespace ingot_tools::serve {

/// The device of each of a model's replicas. Flags come first, then its instance_group, and then every device of the
/// kind that `usual` is. With no other word, the CPU gets `cpu_replicas`.
std::vector<ingot::Device> place_replicas(const ModelConfig& config, const Options& options, ingot::Device usual,
                                          int cpu_replicas);

}  // namespace ingot_tools::serve
