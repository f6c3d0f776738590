// The second step in binding a Nest: choosing which axes the lanes of a block run along.
#pragma once

#include <vector>

#include "ir/nest.h"

namespace ingot::cpu {

/// A block is a row-major array of points. At most one loop gives its rows, and one its columns.
enum class Role : std::uint8_t { scalar, rows, columns };

struct Loop {
  Expr variable;
  Role role = Role::scalar;
  std::int64_t step = 1;  ///< The points of this axis in one block.
};

/// Outermost first. Blocks span either parallel axes, as in pooling, or each stage's own axes, as in softmax.
struct Schedule {
  std::vector<Loop> parallel;
  std::vector<std::vector<Loop>> stages;
  double nanoseconds = 0;  ///< A rough estimate for one thread.
};

/// For a flattened Nest with no empty parallel axis.
Schedule choose_schedule(const Nest& nest);

}  // namespace ingot::cpu
