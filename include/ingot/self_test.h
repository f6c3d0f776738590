#pragma once

#include <string>
#include <vector>

#include "ingot/device.h"

namespace ingot {

/// How one family of kernels did in self_test().
struct FamilyCheck {
  std::string family;
  int kernels = 0;                  ///< That were tried.
  std::vector<std::string> faults;  ///< A line for each that was wrong or did not run.
};

/// Compiles and runs each family of kernels that the device has, on small layers, and compares the results with the
/// reference evaluator's. Throws only if the device cannot be opened.
INGOT_API std::vector<FamilyCheck> self_test(Device device);

}  // namespace ingot
