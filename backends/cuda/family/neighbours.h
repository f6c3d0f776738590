// What a kernel is told of the steps before and after it.
#pragma once

#include <algorithm>

#include "plan/backend.h"

namespace ingot::cuda {

/// As in neighbours.cuh.
struct Neighbours {
  /// At most `most_bytes` of the upcoming weights, since more would push this step's own results out of the cache.
  explicit Neighbours(const Launch& launch, std::size_t most_bytes = 12 << 20)
      : upcoming(launch.upcoming.data()),
        upcoming_bytes(std::min(launch.upcoming.size(), most_bytes)),
        backwards(launch.backwards ? 1 : 0) {}

  const void* upcoming;
  std::uint32_t upcoming_bytes;
  int backwards;
};

}  // namespace ingot::cuda
