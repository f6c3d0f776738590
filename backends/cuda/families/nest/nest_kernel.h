// Prints the kernels for a Nest.
#pragma once

#include <string>
#include <vector>

#include "cuda/family/plain_launches.h"

namespace ingot::cuda {

/// How a Nest's points are dealt to threads.
struct NestSchedule {
  /// Whose memory order neighbouring threads follow. The last suits teams whose short runs lie side by side, as a
  /// pixel's groups of channels do.
  enum class Order { stores, loads, lanes_by_stores_threads_by_loads, loads_of_other_teams };
  Order order = Order::stores;
  int width = 1;  ///< Lanes in each thread.
  bool inner_lanes =
      false;          ///< Lanes, and the members of a team, lie along the stages' axes instead of the parallel ones.
  int team = 1;       ///< Threads that share one point. With `inner_lanes`, a power of two or a multiple of 32.
  int threads = 128;  ///< In a block.
  INGOT_FIELDS("nest", order, width, inner_lanes, team, threads)

  std::int64_t parts = 1;  ///< Teams in different blocks that share one point.
  /// Threads that lie side by side along the axis that is stored fastest, before they follow the loads. A transposition
  /// then moves whole sectors on both sides.
  std::int64_t abreast = 1;

  /// Whether the members of a team are neighbouring threads.
  bool is_close_knit() const { return team == 1 || (inner_lanes && order != Order::loads_of_other_teams); }
  /// The number of teams that the Nest needs.
  Expr teams(const Task& task) const;
  Expr blocks(const Task& task) const { return ceil_div(teams(task), threads / team); }
};

/// The indices of `axes` from the slowest to the fastest in the memory that the Nest stores to, or mostly loads from.
std::vector<int> memory_order(const Task& task, std::span<const Expr> axes, bool of_loads);
/// Whether the Nest's largest input is contiguous along an axis of a stage, as a row is in a layer norm.
bool reads_along_stages(const Task& task);

/// How many neighbouring elements of that input a point reads in a row.
Expr run_along_stages(const Task& task);

/// The width must divide the number of points of whatever the lanes lie along.
std::string print_nest_kernels(const Task& task, const NestSchedule& schedule);
/// The work of one block, as a function that another kernel calls with all its threads. It needs team.cuh.
std::string print_nest_function(const Task& task, const NestSchedule& schedule, std::string_view name);
/// One kernel, and before it one for each stage that reduces if there are several parts.
PlainLaunches launches_of(const Task& task, const NestSchedule& schedule);

}  // namespace ingot::cuda
