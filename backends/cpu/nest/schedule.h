// The second step in binding a Nest: choosing which axes the lanes of a block run along.
#pragma once

#include <vector>

#include "ir/nest.h"

namespace ingot::cpu {

/// A block is a row-major array of points. At most one loop gives its rows, and one its columns.
enum class Role : std::uint8_t { scalar, rows, columns };

/// The directions in which a value changes over a block. A register holds only its distinct values, densely.
using Variation = unsigned;
inline constexpr Variation kUniform = 0, kByRow = 1, kByColumn = 2;

struct Loop {
  Expr variable;
  Role role = Role::scalar;
  std::int64_t step = 1;  ///< The points of this axis in one block.
};

/// Outermost first. Blocks span parallel axes, as in pooling, each stage's own axes, as in softmax, or one of each.
struct Schedule {
  std::vector<Loop> parallel;
  std::vector<std::vector<Loop>> stages;
  double nanoseconds = 0;  ///< A rough estimate for one thread.
};

/// For a flattened Nest with no empty parallel axis.
Schedule choose_schedule(const Nest& nest);

}  // namespace ingot::cpu
