#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "ingot/tensor.h"

namespace ingot {

/// The largest finite magnitude in a tensor of f32, which need not be aligned. Inline, for each caller to vectorise.
inline float peak_of(const Tensor& tensor) {
  constexpr std::uint32_t kMagnitude = 0x7fff'ffff, kInfinity = 0x7f80'0000;
  std::uint32_t bits = 0;
  const auto* bytes = static_cast<const std::byte*>(tensor.data());
  for (std::size_t at = 0, end = tensor.bytes(); at < end; at += sizeof bits) {
    std::uint32_t element = 0;
    std::memcpy(&element, bytes + at, sizeof element);
    element &= kMagnitude;
    bits = std::max(bits, element < kInfinity ? element : 0);
  }
  return std::bit_cast<float>(bits);
}

}  // namespace ingot
