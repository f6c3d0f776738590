// The bits of floating-point types narrower than 32 bits. Encoding rounds as convert() describes.
#pragma once

#include <bit>
#include <cstdint>

#include "ingot/tensor.h"

namespace ingot {

std::uint32_t encode_small_float(double value, DType dtype);
double decode_small_float(std::uint32_t bits, DType dtype);

// The same for the two types that whole weights are converted to, several times faster.

inline std::uint16_t encode_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  // Adding one half leaves a subnormal's rounded mantissa in the lowest bits.
  const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
  const std::uint32_t normal = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1)) >> 13;
  const std::uint32_t special = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  const std::uint32_t finite = magnitude < 0x38800000U ? subnormal : normal;
  return static_cast<std::uint16_t>(((bits >> 16) & 0x8000U) | (magnitude >= 0x47800000U ? special : finite));
}

inline float decode_f16(std::uint16_t bits) {
  const std::uint32_t shifted = (bits & 0x7fffU) << 13;
  const auto subnormal = std::bit_cast<std::uint32_t>(std::bit_cast<float>(shifted + 0x38800000U) - 0x1p-14F);
  const std::uint32_t normal = shifted + (shifted >= 0x0f800000U ? 0x70000000U : 0x38000000U);
  return std::bit_cast<float>((bits & 0x8000U) << 16 | (shifted < 0x00800000U ? subnormal : normal));
}

inline std::uint16_t encode_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return static_cast<std::uint16_t>((nan ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16) & 1)) >> 16);
}

inline float decode_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace ingot
