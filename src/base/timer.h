#pragma once

namespace ingot {

/// Measures the host's time since it was made.
class Timer {
 public:
  double milliseconds() const { return now() - start_; }

 private:
  static double now();
  double start_ = now();
};

}  // namespace ingot
