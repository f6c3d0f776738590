// Where each layer's range comes from: the user, a cache, samples, or a placeholder.
#pragma once

#include "calibrate/workshop.h"
#include "onnx/import.h"

namespace ingot {

void check_quantisation(const Quantisation& quantisation);

/// Puts in 8 bits every layer that has a range, but for the float nodes and the sorted `fp32_nodes`. The options have
/// a quantisation.
Quantising choose_ranges(const Imported& imported, std::span<const std::string> fp32_nodes, Workshop& workshop);

}  // namespace ingot
