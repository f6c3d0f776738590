#pragma once

#include <map>

#include "ir/graph.h"

namespace ingot {

/// Says that nothing reads the last rows of some values. It holds for one graph, whose nodes must keep their numbers.
struct SpareRows {
  ValueId counts;  ///< An i64 vector that is in memory before those values. Its last element says how many.
  std::map<int, Ints> row_axes;  ///< By node: rows number the points of these axes of its result.
};

}  // namespace ingot
