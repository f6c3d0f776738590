#pragma once

#include <cstring>
#include <vector>

#include "base/system.h"

namespace ingot::test {

/// A mutated engine file with its checksums made right, so that the code behind them is reached.
inline std::vector<std::byte> with_right_checksums(std::span<const std::byte> mutated) {
  constexpr std::size_t kHeader = 40, kEntry = 32;  // As in docs/engine-file.md.
  std::vector<std::byte> file(mutated.begin(), mutated.end());
  const auto get = [&](std::size_t at) {
    std::uint64_t value = 0;
    std::memcpy(&value, &file[at], sizeof value);
    return value;
  };
  const auto mend = [&](std::size_t at, std::uint64_t start, std::uint64_t size) {
    if (start > file.size() || size > file.size() - start) return;
    const std::uint64_t checksum = hash_bytes(std::span(file).subspan(start, size));
    std::memcpy(&file[at], &checksum, sizeof checksum);
  };
  if (file.size() < kHeader) return file;
  const std::size_t table = (get(8) >> 32) * kEntry;
  for (std::size_t at = kHeader; at + kEntry <= std::min(kHeader + table, file.size()); at += kEntry) {
    mend(at + 24, get(at + 8), get(at + 16));
  }
  mend(24, kHeader, table);
  mend(32, 0, 32);
  return file;
}

}  // namespace ingot::test
