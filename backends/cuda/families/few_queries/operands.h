// The queries, keys and values of few_queries.cuh, as functions that work out part of a row.
#pragma once

#include <string>

#include "ir/task.h"

namespace ingot::cuda {

/// The elements of a row that one thread takes.
inline constexpr std::int64_t kRun = 8;

/// Whether each run of a row of a rank 4 operand is one aligned vector.
bool has_whole_chunks(const Operand& operand);

/// `struct Operands`, with `settings` among its members. The namespace `attention` must come before it.
std::string print_operands(const Task& bypass, std::string_view settings);

}  // namespace ingot::cuda
