// Exporters compute sizes such as floor(height * 0.5) in floats. Where floats are exact, so is an Expr.
#pragma once

#include "onnx/rule/region.h"

namespace ingot::importer {

/// The elements of `value` if it is the cast to an integer of exact float arithmetic on dimensions.
std::optional<std::vector<Expr>> resolve_float_detour(Region& region, Value value);

}  // namespace ingot::importer
