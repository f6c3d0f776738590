#pragma once

#include <cmath>
#include <limits>

#include "base/number.h"

namespace ingot {

inline double real_at(const void* data, DType dtype, std::int64_t index) {
  return convert(load_number(data, dtype, index), dtype, DType::f64).real;
}

/// How far some values are from those expected.
class Discrepancy {
 public:
  void add(double expected, double actual) {
    if (std::isfinite(expected) && std::isfinite(actual)) {
      difference_ += (actual - expected) * (actual - expected);
      norm_ += expected * expected;
    } else if (actual != expected && !(std::isnan(actual) && std::isnan(expected))) {
      difference_ = std::numeric_limits<double>::infinity();
    }
  }

  /// The norm of the difference over the norm of the expected values. Infinite for a stray NaN or infinity.
  double error() const { return difference_ == 0 ? 0 : std::sqrt(difference_ / norm_); }

 private:
  double difference_ = 0, norm_ = 0;
};

}  // namespace ingot
