// Calibration: runs the float model on the samples, and chooses each tensor's range from what it holds.
#pragma once

#include "calibrate/layers.h"

namespace ingot {

/// For the inputs of `layers`, and for the model's own inputs and outputs. `options` have samples.
Ranges measure_ranges(const Imported& imported, std::span<const NamedLayer> layers, const BuildOptions& options);

}  // namespace ingot
