// The ways to tile sparse_product.cuh, and a model of their speed.
#pragma once

#include <vector>

#include "cuda/families/sparse/sparse_weights.h"
#include "cuda/hopper/workload.h"

namespace ingot::cuda {

/// Its settings mean what those of a dense Tiling do.
struct SparseTiling {
  int rows = 128;
  int groups = 1;  ///< Warpgroups side by side, with a block of columns each.
  int teams = 1, down = 1, across = 1, stages = 2, bands = 0;
  INGOT_FIELDS("sparse", rows, groups, teams, down, across, stages, bands)

  int columns() const { return kSparseBlockColumns * groups; }
  int pair() const { return down * across; }
  bool moves_registers() const { return groups * teams > 1; }
  int threads() const { return moves_registers() ? 384 : 160; }
  int registers() const { return moves_registers() ? 232 : 248; }
  int shared_bytes(DType dtype, int halo_rows) const;
  std::int64_t clusters(std::int64_t product_rows, std::int64_t product_columns) const;
};

std::vector<SparseTiling> sparse_tilings_for(const Workload& workload, DType dtype, const Target& target);
double estimate_microseconds(const SparseTiling& tiling, const Workload& workload, DType dtype, const Target& target);

}  // namespace ingot::cuda
