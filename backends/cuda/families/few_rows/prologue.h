// The Nest that makes a product's few rows, such as a norm, as a function that any number of blocks can share.
#pragma once

#include <string>

#include "ir/task.h"

namespace ingot::cuda {

bool can_be_prologue(const Task& task);
/// Member 0 as the namespace `before`, whose `run(a, block, blocks)` leaves rows that are `pitch` elements apart.
std::string print_prologue(const Task& bypass, std::int64_t pitch, int threads);

}  // namespace ingot::cuda
