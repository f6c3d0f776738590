// Recognising an epilogue as a chain of post-ops.
#pragma once

#include <optional>
#include <vector>

#include "cpu/heavy/view.h"
#include "cpu/simd/gemm.h"

namespace ingot::cpu {

/// A tensor of f32, i8 or u8, seen over the axes of an anchor's result, with the axis of columns or channels moved
/// last. The stride along that axis is 0 or 1.
struct Placed {
  int buffer = -1;  ///< In Launch::buffers.
  View view;
  /// Empty, or for each axis of rows a table of what to add to the address, itself empty where the stride says it all.
  std::vector<Ints> tables;

  bool has_equal_rows() const;
};

struct Chain {
  struct Link {
    PostOp op;
    Placed operand, factor;  ///< If the op has them.
  };
  std::vector<Link> links;  ///< At most kMaxPostOps.
  Placed destination;

  /// As Finish::is_basic.
  bool is_basic() const;
};

/// Nothing unless the chain does everything that the task's Nest does.
std::optional<Chain> match_chain(const Task& task, const Bindings& symbols, int column_axis);

}  // namespace ingot::cpu
