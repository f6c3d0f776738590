// Prints the readers with which tile.cuh fills tiles from operands of any type and layout.
#pragma once

#include <string>

#include "ir/task.h"

namespace ingot::cuda {

struct Bound {
  Expr index, extent;
};

/// The elements of an input that go into one 16-byte chunk of a tile. Its Exprs use the variables 0, 1 and 2, for the
/// batch, the tile's row and the chunk in that row.
struct Run {
  int input = 0;
  Coords at;       ///< Of the first element.
  int axis = 0;    ///< Along which the others follow.
  Expr remaining;  ///< How many elements there are from `at` on. Zeros fill the rest of the chunk.
  /// The whole chunk is zero unless each index lies in [0, extent). Where all do, `remaining` is positive.
  std::vector<Bound> bounds;
};

/// Prints `struct <name>`, which gives elements of task.operand_type.
std::string print_reader(std::string_view name, const Task& task, const Run& run);

/// How many bytes of the run one instruction can copy, or 0 if its elements must pass through registers.
int copy_bytes(const Task& task, const Run& run);
/// How many elements of task.operand_type a chunk holds.
std::int64_t chunk_width(const Task& task);

/// The address of an element, where an axis of extent 1 broadcasts.
Expr broadcast_address(const Operand& operand, Coords at);
/// Whether `count` elements from `at` along `axis` are provably one aligned vector.
bool is_vector(const Operand& operand, const Coords& at, int axis, std::int64_t count);

/// A variable that covers `extent` in whole steps, so may lie past its end.
Expr padded_variable(int id, const Expr& extent, std::int64_t step);

}  // namespace ingot::cuda
