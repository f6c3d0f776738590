#pragma once

#include "base/system.h"
#include "ir/ops.h"

namespace ingot::passes {

/// The codes of an Unpack, from `code(k, column)`.
template <class Code>
Tensor packed_codes(std::int64_t depth, std::int64_t columns, std::int64_t bits, const Code& code) {
  constexpr std::int64_t kAbreast = 64;  // Suits the cache whichever way the source lies.
  const std::int64_t per_byte = 8 / bits, row_bytes = depth / per_byte;
  const Tensor packed(DType::u8, {columns, row_bytes});
  const std::span bytes = packed.values<std::uint8_t>();
  parallel_for((columns + kAbreast - 1) / kAbreast, [&](std::size_t group) {
    const auto first = static_cast<std::int64_t>(group) * kAbreast;
    for (std::int64_t byte = 0; byte < row_bytes; ++byte) {
      for (std::int64_t column = first; column < std::min(first + kAbreast, columns); ++column) {
        int codes = 0;
        for (std::int64_t i = 0; i < per_byte; ++i) codes |= code(byte * per_byte + i, column) << (i * bits);
        bytes[column * row_bytes + byte] = static_cast<std::uint8_t>(codes);
      }
    }
  });
  return packed;
}

}  // namespace ingot::passes
