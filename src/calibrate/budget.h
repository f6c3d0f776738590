// The accuracy budget: the most sensitive layers go back to floats until the engine's error is within a limit.
#pragma once

#include "calibrate/workshop.h"
#include "onnx/import.h"

namespace ingot {

/// Leaves the result as the workshop's last candidate, and returns its error. `model` has its ranges and a max_error,
/// but no graph yet. Throws if no choice of layers is accurate enough.
double build_within_budget(const Imported& imported, Model model, Workshop& workshop);

}  // namespace ingot
