// Precision belongs to buffers, not to the graph: arithmetic stays FP32, and this chooses what is stored narrower.
#pragma once

#include <vector>

#include "schedule/analysis.h"
#include "schedule/schedule.h"

namespace ingot {

/// By node.
struct Precisions {
  std::vector<DType> stored;      ///< The type of its first result, should that be written to memory.
  std::vector<DType> multiplied;  ///< For a heavy node, the type of its operands.
  std::vector<bool> tf32;         ///< For a heavy node, whether it may round those further.
};

Precisions choose_precisions(const Analysis& analysis, const ScheduleOptions& options);

}  // namespace ingot
