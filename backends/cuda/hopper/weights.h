// Weights in the form that wgmma reads from shared memory, so that one plain bulk copy loads any tile of them.
#pragma once

#include <cstdint>
#include <vector>

#include "cuda/hopper/product.h"

namespace ingot::cuda {

/// The element of a filter that one position along K multiplies. Padding has a channel past the last.
struct Tap {
  std::int64_t channel, y, x;
};

/// [step][column][row bytes], swizzled, with the columns padded to whole tiles. Within each 32, columns are permuted so
/// that a thread's sums are 8 neighbours.
class PackedWeights {
 public:
  PackedWeights(const Product& product, int tile_columns, int row_bytes);

  /// Appends steps in the usual order: for each tap, `channels` padded to whole steps. In a grouped convolution those
  /// are the channels with the same numbers as the tile's columns, and a column has zeros for other groups' channels.
  void add(const Source& source, const void* buffer, std::int64_t channels);
  /// Appends steps in any order.
  void add(const Source& source, const void* buffer, std::span<const Tap> taps);

  const void* data() const { return elements_.data(); }
  std::size_t bytes() const { return 2 * elements_.size(); }

 private:
  const Product& product_;
  std::int64_t tile_columns_, padded_columns_, row_elements_;
  std::vector<std::uint16_t> elements_;
};

}  // namespace ingot::cuda
