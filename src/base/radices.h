#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ingot {

/// The factors by which an FFT takes a length apart: powers of two up to `widest` first, and then primes.
inline std::vector<std::int64_t> radices_of(std::int64_t length, std::int64_t widest) {
  std::vector<std::int64_t> radices;
  for (std::int64_t radix = widest; radix > 1; radix /= 2) {
    for (; length > 1 && length % radix == 0; length /= radix) radices.push_back(radix);
  }
  for (std::int64_t prime = 3; prime * prime <= length; prime += 2) {
    for (; length % prime == 0; length /= prime) radices.push_back(prime);
  }
  if (length > 1 || radices.empty()) radices.push_back(std::max<std::int64_t>(length, 1));
  return radices;
}

}  // namespace ingot
