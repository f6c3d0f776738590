#pragma once

#include "reference/memory.h"

namespace ingot::reference {

/// Runs the points of a task's parallel axes that are numbered [begin, end). False means an index was out of range.
/// Any number of threads may call it at once.
using Runner = std::function<bool(std::int64_t begin, std::int64_t end)>;

struct Work {
  std::int64_t points = 0;
  double cost = 0;  ///< Roughly the instructions for each point.
  Runner run;
};

/// These refer to `memory` and `nest`, which must outlive the result. An access outside its array throws.
Work prepare_nest(const Nest& nest, const Memory& memory, const Bindings& symbols);
/// Its points are the rows of the result.
Work prepare_attention(const op::Attention& attention, int inputs, const Memory& memory, const Bindings& symbols);

}  // namespace ingot::reference
