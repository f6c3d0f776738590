// Calibration: runs the float model on the samples, and chooses each tensor's range from what it holds.
#pragma once

#include "calibrate/layers.h"
#include "calibrate/workshop.h"

namespace ingot {

/// For the inputs of `layers`, and for the model's own inputs and outputs. The options have samples.
Ranges measure_ranges(const Imported& imported, std::span<const NamedLayer> layers, Workshop& workshop);

}  // namespace ingot
