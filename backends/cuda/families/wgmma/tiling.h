// The ways to tile wgmma_product.cuh, and a model of their speed that spares the tuner most of them.
#pragma once

#include <vector>

#include "cuda/hopper/workload.h"

namespace ingot::cuda {

/// The product with its rows numbering padded pixels, if it can be banded. One pixel's padding serves both the end of a
/// line and the start of the next.
std::optional<Product> banded(const Product& product);
/// The pixels that a banded product reads past a tile's own.
int halo_rows(const Product& band);
/// The product as it is, and banded if it can be.
std::vector<Workload> workloads_of(const Task& task, const Product& product, const Bindings& typical);
/// The settings of wgmma_product.cuh that follow from the task, and from whether `product` has `bands`.
std::string print_ring(const Task& task, const Product& product, int bands);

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
  int bands = 0;  ///< In shared memory at once, if the product is banded.
  INGOT_FIELDS("tiling", groups, slabs, columns, teams, down, across, split, blocks, stages, bands)

  int rows() const { return 64 * groups * slabs; }
  int pair() const { return down * across; }
  int sums() const { return slabs * columns / 2; }
  /// Whether the producer is a whole warpgroup, which hands its registers to the others.
  bool moves_registers() const { return blocks == 1 && groups * teams > 1 && sums() >= 96; }
  int threads() const { return 128 * groups * teams + (moves_registers() ? 128 : 32); }
  /// For each thread that multiplies.
  int registers() const;
  int producer_registers() const { return groups * teams == 2 ? 40 : 32; }
  int ring_bytes(int row_bytes, int halo_rows) const;
  int shared_bytes(int row_bytes, int halo_rows) const;
  std::int64_t clusters(std::int64_t product_rows, std::int64_t product_columns) const;
};

/// All that fit the registers and shared memory.
std::vector<Tiling> tilings_for(const Workload& workload, const Target& target);
double estimate_microseconds(const Tiling& tiling, const Workload& workload, const Target& target);

}  // namespace ingot::cuda
