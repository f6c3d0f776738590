// Batches are padded to a few sizes, whose CUDA graphs are all recorded before the test.
#pragma once

#include <test_settings.h>

#include <span>
#include <vector>

#include "library.h"

namespace ingot_tools::harness {

/// The most samples that a batch may hold: --gpu_batch_size, within what the engines take.
std::int64_t batch_limit(const Engines& engines, const Options& options);

/// Times the sizes that the scenario needs on each profile that takes them, and keeps the fastest for each. They come
/// smallest first. Warns if larger batches would give far more throughput.
std::vector<BatchSize> measure_batch_sizes(const Engines& engines, const Library& library,
                                           const mlperf::TestSettings& settings, std::int64_t limit);

/// The one size of a network whose samples run alone.
std::vector<BatchSize> measure_lone_sample(const Engines& engines, const Library& library);

/// The size above `waiting`, padded, or the size below, which leaves some waiting: whichever serves them faster.
const BatchSize& best_batch_size(std::span<const BatchSize> sizes, std::int64_t waiting);

}  // namespace ingot_tools::harness
