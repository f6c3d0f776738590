// The ways to tile kernels/wgmma_product.cuh, and a model of their speed that spares the tuner most of them.
#pragma once

#include <vector>

#include "cuda/hopper/product.h"

namespace ingot::cuda {

struct Tiling {
  int groups = 1;  ///< Warpgroups that share a tile.
  int slabs = 1;   ///< Of 64 rows, for each of them.
  int columns = 64;
  int teams = 1;   ///< Two take tiles in turn.
  int down = 1;    ///< Two blocks, one below the other, share their weights.
  int across = 1;  ///< Or two side by side share their input.
  int split = 1;   ///< Blocks that share a tile's K.
  int blocks = 1;  ///< On each multiprocessor.
  int stages = 2;
  INGOT_FIELDS("tiling", groups, slabs, columns, teams, down, across, split, blocks, stages)

  int rows() const { return 64 * groups * slabs; }
  int pair() const { return down * across; }
  int sums() const { return slabs * columns / 2; }
  /// Whether the producer is a whole warpgroup, which hands its registers to the others.
  bool moves_registers() const { return blocks == 1 && groups * teams > 1 && sums() >= 96; }
  int threads() const { return 128 * groups * teams + (moves_registers() ? 128 : 32); }
  /// For each thread that multiplies.
  int registers() const;
  int producer_registers() const { return groups * teams == 2 ? 40 : 32; }
  int shared_bytes(int row_bytes) const;
  std::int64_t clusters(std::int64_t product_rows, std::int64_t product_columns) const;
};

int row_bytes_for(const Product& product);
std::int64_t steps_of(const Source& source, int row_bytes);
std::int64_t steps_of(const Product& product);

/// A product at its typical size.
struct Workload {
  std::int64_t rows, columns, steps;
  int row_bytes;
  double bytes;
  double epilogue_instructions;  ///< For each element of the result.
};
Workload workload_of(const Task& task, const Product& product, const Bindings& typical);

/// All that fit the registers and shared memory.
std::vector<Tiling> tilings_for(const Workload& workload, const Target& target);
double estimate_microseconds(const Tiling& tiling, const Workload& workload, const Target& target);

}  // namespace ingot::cuda
