// Recognising an epilogue as a chain of post-ops.
#pragma once

#include <optional>
#include <vector>

#include "cpu/heavy/view.h"
#include "cpu/simd/gemm.h"

namespace ingot::cpu {

/// An FP32 tensor seen over the axes of an anchor's result, with the axis of columns or channels moved last. The stride
/// along that axis is 0 or 1.
struct Placed {
  int buffer = -1;  ///< In Launch::buffers.
  View view;
};

struct Chain {
  struct Link {
    PostOp op;
    Placed operand;  ///< If the op has one.
  };
  std::vector<Link> links;  ///< At most kMaxPostOps.
  Placed destination;
};

/// Nothing unless the chain does everything that the task's Nest does.
std::optional<Chain> match_chain(const Task& task, const Bindings& symbols, int column_axis);

}  // namespace ingot::cpu
