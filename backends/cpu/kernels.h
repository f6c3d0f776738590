// The table of kernels: which can run a task, which is likely to be fastest, and how each is loaded.
#pragma once

#include "plan/backend.h"

namespace ingot::cpu {

/// Every kernel that can run the task, with the best guess at `typical` first. Never empty.
std::vector<Tactic> all_tactics(const Task& task, const Bindings& typical);

/// As Executor::load. Throws ErrorCode::invalid_engine if the tactic cannot run the task.
std::unique_ptr<Kernel> load_kernel(const Routine& routine, std::span<const void* const> constants);

}  // namespace ingot::cpu
