// How mma.cuh divides a product among blocks and warps, and what that costs.
#pragma once

#include "cuda/product/gathering.h"

namespace ingot::cuda {

struct MmaTiling {
  std::int64_t rows, columns, row_warps, column_warps;
  std::int64_t chunks;  ///< The depth of a stage, in units of 16 bytes.
  std::int64_t stages;
  INGOT_FIELDS("mma", rows, columns, row_warps, column_warps, chunks, stages)

  std::int64_t depth_warps = 1;  ///< That share each stage's depth, and then add up their sums.
  std::int64_t parts = 1;        ///< As for in_parts().

  static MmaTiling of(const Tactic& tactic);
  Tactic tactic() const { return in_parts(with_count(to_tactic(*this), "depth_warps", depth_warps), parts); }

  std::int64_t threads() const { return 32 * row_warps * column_warps * depth_warps; }
  std::int64_t warp_rows() const { return rows / row_warps; }
  std::int64_t warp_columns() const { return columns / column_warps; }
  std::int64_t sums_per_thread() const { return warp_rows() * warp_columns() / 32; }
  std::int64_t stage_bytes() const { return (rows + columns) * chunks * 16; }
};

/// What a task is like, whatever its tiling.
struct MmaProblem {
  static bool is_one(const Task& task);
  MmaProblem(const Task& task, const Target& target);

  /// The run of a factor for any chunk of any tile, with zeros outside the product.
  Run tiled_run(const Gathering::Term& term, bool left, const MmaTiling& tiling) const;
  Expr steps_of(const Gathering::Term& term, const MmaTiling& tiling) const;

  const Task& task;
  const Target& target;
  Gathering gathering;  ///< Of the task, or the first of a pair.
  bool is_exact;        ///< In full FP32, without tensor cores.
  bool stores_by_row;   ///< The output's elements are closer together along a row than down a column.
  bool taps_overlap = false;
  std::int64_t row_registers = 0;  ///< That a convolution needs to keep track of one row's pixel.
  double left_cost, right_cost;    ///< How much longer than whole chunks each factor takes to read.
};

struct MmaLayout : MmaTiling {
  MmaLayout(const MmaProblem& problem, const MmaTiling& tiling);

  bool finishes_in_registers() const;
  std::int64_t shared_bytes() const;
  /// A generous guess, for each thread.
  std::int64_t registers() const;
  /// What a thread can fetch early for its epilogue.
  std::int64_t spare_bytes() const;
  /// The blocks that a multiprocessor holds.
  std::int64_t residents() const;
  bool persists() const;
  bool is_possible() const;
  double estimate_microseconds(const Bindings& typical, double memory_time) const;

  const MmaProblem& problem;
  Expr tiles, steps;
};

}  // namespace ingot::cuda
