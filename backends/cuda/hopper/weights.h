// Weights in the form that wgmma reads from shared memory, so that one plain bulk copy loads any tile of them.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "cuda/family/family.h"
#include "cuda/family/neighbours.h"
#include "cuda/hopper/steps.h"

namespace ingot::cuda {

/// The element of a filter that one position along K multiplies. Padding has a channel past the last.
struct Tap {
  std::int64_t channel = 0, y = 0, x = 0;
  std::int64_t is_remainder = 0;  ///< Stands for what rounding takes from the element.
};

/// The usual order along K: for each tap, `channels` padded to whole steps. In a grouped convolution those are the
/// channels with the same numbers as the tile's columns, and a column has zeros for other groups' channels.
std::vector<Tap> taps_in_order(const Source& source, std::int64_t channels, int row_bytes);
/// The same for each source of a product that has no groups.
std::vector<std::vector<Tap>> taps_in_order(const Product& product);

/// The four threads that share a row of a wgmma's matrix take `share` elements each, in turn. This is the place in that
/// row at which a column must be, for each thread to have runs of neighbours.
inline std::int64_t place_of(std::int64_t column, std::int64_t run, std::int64_t share) {
  return column / (4 * run) * (4 * run) + (column % run / share * 4 + column / run % 4) * share + column % share;
}

/// On the GPU as [step][column][row bytes], swizzled. Columns are permuted so that a thread's sums are runs of
/// neighbours. A tile that hangs over the last column reads other weights, whose sums are never stored, so kernels
/// with different tiles share one copy.
class PackedWeights {
 public:
  /// `taps` has the order for each source.
  PackedWeights(const Loading& loading, const Product& product, std::span<const std::vector<Tap>> taps,
                int tile_columns, int run, int row_bytes);

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(memory_.get()), size_}; }

 private:
  std::size_t size_ = 0;
  std::shared_ptr<void> memory_;
};

/// As in rows.cuh.
struct ProductFeed {
  std::array<CUtensorMap, 2> sources;
  const void *weights, *next_weights;
  Neighbours neighbours;
};

}  // namespace ingot::cuda
