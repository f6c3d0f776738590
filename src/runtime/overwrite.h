#pragma once

#include <optional>
#include <vector>

#include "runtime/program.h"

namespace ingot {

struct DeviceCopy {
  void* to;
  const void* from;
  std::size_t bytes;
};

/// The copies that give a loaded program the weights of another, or nothing if the two differ in more than weights.
std::optional<std::vector<DeviceCopy>> copies_of_weights(const Program& from, const Program& to);

}  // namespace ingot
