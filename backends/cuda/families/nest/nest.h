#pragma once

#include "cuda/family/family.h"

namespace ingot::cuda {

/// Runs any Nest, and MatMul and Conv as a last resort.
extern const Family kNest;

}  // namespace ingot::cuda
