// Fusion is substitution: a load of a value that is not in memory is replaced by its producer's body.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/task.h"
#include "schedule/analysis.h"

namespace ingot {

/// Where a value is in memory.
struct Place {
  int buffer = -1;
  Operand operand;
};

/// The place of a value that has been written, or null.
using Memory = std::function<const Place*(ValueId)>;

/// A task, and the buffers that it works on.
struct Fused {
  Task task;
  std::vector<int> inputs, outputs;
  std::vector<std::string> origins;
};

/// Writes `value` to `to`, over the coordinates below `extents`.
Fused fuse_value(const Analysis& analysis, const Memory& memory, ValueId value, const Shape& extents, const Place& to);

/// Runs the node `chain[0]` and then the rest of the chain as its epilogue. A heavy node reads `operands`. The last of
/// `to` is for the node `passenger`, unless that is -1.
Fused fuse_chain(const Analysis& analysis, const Memory& memory, std::span<const int> chain,
                 std::span<const Place> operands, std::span<const Place> to, int passenger);

}  // namespace ingot
