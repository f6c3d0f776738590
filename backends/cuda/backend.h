#pragma once

#include "plan/backend.h"

namespace ingot::cuda {

/// The module's one back end. Compiling with it needs no GPU.
Backend& backend();

}  // namespace ingot::cuda
