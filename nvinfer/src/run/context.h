#pragma once

#include "run/engine.h"

namespace ingot::nv {

IExecutionContext* make_context(const CudaEngine& engine);

}  // namespace ingot::nv
