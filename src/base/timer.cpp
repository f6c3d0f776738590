#include "base/timer.h"

#include <chrono>

namespace ingot {

double Timer::now() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace ingot
