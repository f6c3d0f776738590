// Sizes and host allocation, with errors that say how much was needed.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "ingot/tensor.h"

namespace ingot {

/// From this size, allocate_host() gives pages that nothing else shares.
inline constexpr std::size_t kOwnPagesBytes = std::size_t{4} << 20;
/// No tensor or arena may be larger. It keeps sums of sizes far from overflow.
inline constexpr std::size_t kMaxBytes = std::size_t{1} << 46;

/// Throws if an extent is negative or the size passes kMaxBytes.
std::size_t bytes_of(DType dtype, const Extents& shape);

constexpr std::size_t align_up(std::size_t bytes, std::size_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

/// Uninitialised, aligned to 64 bytes, and never null.
std::shared_ptr<void> allocate_host(std::size_t bytes);

/// Such as "12.5 MiB".
std::string size_text(std::size_t bytes);
/// Such as "[1, 3, 224, 224]".
std::string extents_text(const Extents& shape);

}  // namespace ingot
