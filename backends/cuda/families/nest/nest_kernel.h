// Prints a whole kernel for a Nest.
#pragma once

#include <string>
#include <vector>

#include "ir/task.h"

namespace ingot::cuda {

/// How a Nest's points are dealt to threads.
struct NestSchedule {
  /// Whose memory order neighbouring threads follow.
  enum class Order { stores, loads, lanes_by_stores_threads_by_loads };
  Order order = Order::stores;
  int width = 1;  ///< Lanes in each thread.
  bool inner_lanes =
      false;          ///< Lanes, and the members of a team, lie along the stages' axes instead of the parallel ones.
  int team = 1;       ///< Threads that share one point. With `inner_lanes`, a power of two or a multiple of 32.
  int threads = 128;  ///< In a block.
  INGOT_FIELDS("nest", order, width, inner_lanes, team, threads)

  /// The number of teams that the Nest needs.
  Expr teams(const Nest& nest) const;
};

/// The indices of `axes` from the slowest to the fastest in the memory that the Nest stores to, or mostly loads from.
std::vector<int> memory_order(const Task& task, std::span<const Expr> axes, bool of_loads);
/// Whether the Nest's largest input is contiguous along an axis of a stage, as a row is in a layer norm.
bool reads_along_stages(const Task& task);

/// Defines `extern "C" nest(Arguments)`. The width must divide the number of points of whatever the lanes lie along.
std::string print_nest_kernel(const Task& task, const NestSchedule& schedule);

}  // namespace ingot::cuda
