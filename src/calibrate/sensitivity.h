#pragma once

#include "calibrate/workshop.h"
#include "onnx/import.h"

namespace ingot {

/// By node: the outputs' error on the first few samples when that layer alone is quantised.
std::map<int, double> sensitivities(const Imported& imported, const Quantising& quantising, Workshop& workshop);

}  // namespace ingot
