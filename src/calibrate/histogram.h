// The magnitudes that one tensor takes, and the ranges that they suggest.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ingot {

float largest_magnitude(std::span<const float> values);

/// Its bins are a power of two wide, and merge in pairs when a larger value comes. So one pass is enough, and the order
/// of the samples does not matter. Zeros are left out, as every range holds them exactly.
class Histogram {
 public:
  /// Adds nothing and returns false if any value is infinite or NaN.
  bool add(std::span<const float> values);

  double largest() const { return largest_; }
  double percentile(double percent) const;
  /// The range at which `levels` even steps lose the least information (Kullback-Leibler divergence).
  double least_divergent(std::size_t levels) const;

 private:
  static constexpr std::size_t kBins = 4096;

  double divergence(std::size_t cut, std::size_t levels) const;

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(kBins);
  double width_ = 0x1p-100, largest_ = 0;
};

}  // namespace ingot
