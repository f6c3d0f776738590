#pragma once

#include <cstddef>
#include <span>

#include "ingot/tensor.h"

namespace ingot {

bool is_npy(std::span<const std::byte> bytes);
/// Reads a NumPy array of numbers, in either byte order and either axis order, into a new host tensor.
Tensor parse_npy(std::span<const std::byte> bytes);

}  // namespace ingot
