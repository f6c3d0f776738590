#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace ingot_tools::exec {

/// Summaries of one or more measurements, defined as trtexec defines them.
class Statistics {
 public:
  explicit Statistics(std::vector<double> values) : sorted_(std::move(values)) { std::ranges::sort(sorted_); }

  double min() const { return sorted_.front(); }
  double max() const { return sorted_.back(); }
  double sum() const { return std::reduce(sorted_.begin(), sorted_.end()); }
  double mean() const { return sum() / count(); }
  double median() const { return (sorted_[(sorted_.size() - 1) / 2] + sorted_[sorted_.size() / 2]) / 2; }

  /// One of the measurements, never a value between two.
  double percentile(double percent) const {
    const auto above = static_cast<std::size_t>((100 - percent) * count() / 100);
    return sorted_[sorted_.size() - 1 - std::min(above, sorted_.size() - 1)];
  }

  /// The standard deviation as a percentage of the mean.
  double variation() const {
    const double centre = mean();
    double squares = 0;
    for (const double value : sorted_) squares += (value - centre) * (value - centre);
    return 100 * std::sqrt(squares / count()) / centre;
  }

 private:
  double count() const { return static_cast<double>(sorted_.size()); }

  std::vector<double> sorted_;
};

}  // namespace ingot_tools::exec
