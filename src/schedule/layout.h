// Layout belongs to buffers too: this chooses the strides that each value would have in memory.
#pragma once

#include <vector>

#include "schedule/analysis.h"
#include "schedule/operands.h"
#include "schedule/precision.h"

namespace ingot {

struct Layout {
  /// For the node's first result, should that be written to memory.
  AxisOrder order;
  /// Rows are padded to a multiple of this, so that a tensor core kernel can load them.
  std::int64_t row_multiple = 1;
  /// A view that a heavy reader cannot address in its input's buffer, so that it needs one of its own.
  bool needs_copy = false;
};

/// Whether all that read a value take many channels of it at once from places that depend on data, as GridSample does.
bool is_sampled(const Analysis& analysis, int id);

/// By node. Heavy nodes set the layout of what they read and write, and other nodes pass on that of their inputs.
std::vector<Layout> choose_layouts(const Analysis& analysis, const Precisions& precisions);

}  // namespace ingot
