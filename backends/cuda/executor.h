#pragma once

#include "plan/backend.h"

namespace ingot::cuda {

/// As Backend::open.
std::shared_ptr<Executor> open_executor(int ordinal);

}  // namespace ingot::cuda
