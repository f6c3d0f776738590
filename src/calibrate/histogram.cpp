#include "calibrate/histogram.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace ingot {
namespace {

double total_of(std::span<const std::uint64_t> counts) {
  return static_cast<double>(std::reduce(counts.begin(), counts.end()));
}

}  // namespace

/// Magnitudes order as their bits do, with NaN last, and integers vectorise.
float largest_magnitude(std::span<const float> values) {
  std::int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<std::int32_t>(std::abs(value)));
  return std::bit_cast<float>(largest);
}

bool Histogram::add(std::span<const float> values) {
  const float largest = largest_magnitude(values);
  if (!std::isfinite(largest)) return false;
  largest_ = std::max<double>(largest_, largest);
  for (; largest_ >= width_ * kBins; width_ *= 2) {
    for (std::size_t bin = 0; bin < kBins; ++bin) {
      const std::uint64_t count = std::exchange(counts_[bin], 0);
      counts_[bin / 2] += count;
    }
  }

  // Each zero of a run goes to its own spare bin, or each would wait for the last one's count.
  constexpr int kRun = 256;
  counts_.resize(kBins + kRun);
  const auto per_bin = static_cast<float>(1 / width_);
  for (std::array<int, kRun> bins{}; !values.empty();) {
    const auto count = static_cast<int>(std::min<std::size_t>(values.size(), kRun));
    for (int i = 0; i < count; ++i) {
      const int spare = -static_cast<int>(values[i] == 0) & (static_cast<int>(kBins) + i);
      bins[i] = static_cast<int>(std::abs(values[i]) * per_bin) + spare;
    }
    for (int i = 0; i < count; ++i) ++counts_[bins[i]];
    values = values.subspan(count);
  }
  counts_.resize(kBins);
  return true;
}

double Histogram::percentile(double percent) const {
  double wanted = total_of(counts_) * percent / 100;
  std::size_t end = 0;
  while (end < kBins && wanted > 0) wanted -= static_cast<double>(counts_[end++]);
  return std::min(static_cast<double>(end) * width_, largest_);
}

double Histogram::least_divergent(std::size_t levels) const {
  constexpr std::size_t kStride = 8;
  std::pair best{std::numeric_limits<double>::infinity(), largest_};
  // With one bin for each level rounding would seem to lose nothing.
  for (auto cut = static_cast<std::size_t>(largest_ / width_) + 1; cut >= 2 * levels; cut -= kStride) {
    const double loss = divergence(cut, levels);
    if (loss < best.first) best = {loss, std::min(static_cast<double>(cut) * width_, largest_)};
  }
  return best.second;
}

/// Between the values clipped at bin `cut`, and those below it spread evenly over the used bins of their level.
double Histogram::divergence(std::size_t cut, std::size_t levels) const {
  const std::span kept = std::span(counts_).first(cut);
  const double total = total_of(counts_), kept_total = total_of(kept);
  const auto clipped = [&](std::size_t bin) {
    return static_cast<double>(kept[bin]) + (bin + 1 == cut ? total - kept_total : 0);
  };
  double sum = 0;
  for (std::size_t level = 0; level < levels; ++level) {
    const std::size_t first = level * cut / levels, end = (level + 1) * cut / levels;
    double used = 0;
    for (std::size_t bin = first; bin < end; ++bin) used += clipped(bin) > 0 ? 1 : 0;
    const double spread = total_of(kept.subspan(first, end - first)) / used / kept_total;
    for (std::size_t bin = first; bin < end; ++bin) {
      const double share = clipped(bin) / total;
      if (share > 0) sum += share * std::log(share / spread);
    }
  }
  return sum;
}

}  // namespace ingot
