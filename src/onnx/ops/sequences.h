#pragma once

#include "onnx/rule/node_context.h"

namespace ingot::importer {

/// The items along a new first axis. They must have one shape, and there must be some if their number is fixed.
Value stacked(const Sequence& sequence);

}  // namespace ingot::importer
