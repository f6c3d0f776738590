#pragma once

#include "plan/backend.h"

namespace ingot::cuda {

/// As Backend::open.
std::shared_ptr<Executor> open_executor(int ordinal);
/// As Backend::guest_executor.
Executor* guest_executor(int ordinal, Handle stream);

}  // namespace ingot::cuda
