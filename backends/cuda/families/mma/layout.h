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
  std::int64_t taps = 1;         ///< That share a stage of the left factor: 3 if it has a halo.
  bool is_lean = false;          ///< Holds as few fragments as it can, for the sake of a larger tile.
  std::int64_t parts = 1;        ///< As for in_parts().

  static MmaTiling of(const Tactic& tactic);
  Tactic tactic() const;

  std::int64_t threads() const { return 32 * row_warps * column_warps * depth_warps; }
  std::int64_t warp_rows() const { return rows / row_warps; }
  std::int64_t warp_columns() const { return columns / column_warps; }
  std::int64_t sums_per_thread() const { return warp_rows() * warp_columns() / 32; }
  std::int64_t left_rows() const { return taps > 1 ? rows + 8 : rows; }
  std::int64_t stage_bytes() const { return (left_rows() + taps * columns) * chunks * 16; }
};

/// What a task is like, whatever its tiling.
struct MmaProblem {
  static bool is_one(const Task& task);
  MmaProblem(const Task& task, const Target& target);

  /// The run of a factor for any chunk of any tile, with zeros outside the product.
  Run tiled_run(const Gathering::Term& term, bool left, const MmaTiling& tiling) const;
  /// The same for a left factor with a halo, whose depth is that of the middle taps.
  Run haloed_run(const MmaTiling& tiling) const;
  Expr steps_of(const Gathering::Term& term, const MmaTiling& tiling) const;

  /// The members of a `struct Problem` that mma_factor.cuh and mma_finish.cuh need for any product: types and sizes.
  std::string print(const MmaTiling& tiling) const;
  /// A struct for each term, with its readers.
  std::string print_terms(const MmaTiling& tiling) const;

  const Task& task;
  const Target& target;
  Gathering gathering;  ///< Of the task, or the first of a pair.
  bool is_exact;        ///< In full FP32, without tensor cores.
  bool stores_by_row;   ///< The output's elements are closer together along a row than down a column.
  bool taps_overlap = false;
  std::int64_t row_registers = 0;  ///< That a convolution needs to keep track of one row's pixel.
  /// That hold what the epilogue reads for a run of eight columns: its constants, and tensors such as a residual.
  std::int64_t constant_registers = 0, loaded_registers = 0;
  double left_cost, right_cost;  ///< How much longer than whole chunks each factor takes to read.
};

/// The blocks that a multiprocessor holds, with so many registers for each thread.
std::int64_t resident_blocks(const Target& target, std::int64_t threads, std::int64_t registers,
                             std::int64_t shared_bytes);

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
  /// The steps that one tap's channels take, where there is a halo.
  std::int64_t tap_steps() const;
  double estimate_microseconds(const Bindings& typical, double memory_time) const;

  const MmaProblem& problem;
  Expr tiles, steps;
};

}  // namespace ingot::cuda
