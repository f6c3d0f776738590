// How halo_conv.cuh and the stems divide an image into patches, and what that costs.
#pragma once

#include <algorithm>

#include "cuda/hopper/weights.h"
#include "cuda/product/riders.h"

namespace ingot::cuda {

struct Patching {
  int width = 8, height = 8;  ///< Of a patch, in output pixels.
  int columns = 64;
  int groups = 4;  ///< Warpgroups in a block.
  int stages = 1;  ///< For each of them.
  INGOT_FIELDS("patching", width, height, columns, groups, stages)

  int registers() const { return std::min(248, 512 / groups / 8 * 8); }
  int sums() const { return height / 8 * columns / 2; }
};

/// Whether it is a convolution over an image's own few channels.
bool is_stem(const Product& product);

/// What follows from a task and a patching, for either kernel.
struct PatchPlan {
  PatchPlan(const Task& task, const Patching& patching, bool is_stem);

  const Source& source() const { return product.sources[0]; }
  /// The channels that one tile reads. A grouped convolution is multiplied in blocks along the diagonal.
  std::int64_t channels() const { return product.groups > 1 ? patching.columns : source().channels(); }
  int row_bytes() const { return is_stem ? 32 : row_bytes_for(product.bytes_of(channels())); }
  std::int64_t channel_steps() const { return divide_up(product.bytes_of(channels()), row_bytes()); }
  std::int64_t steps() const;
  int run() const { return product.run(patching.columns); }
  /// A pool takes 16 bytes at a time.
  bool can_pool() const { return !task.is_pair() || run() * size_of(product.result) % 16 == 0; }
  std::int64_t weight_steps() const { return steps() * (is_precise() ? 2 : 1); }
  Yx halo_size() const;

  std::int64_t entry_pixels() const { return 4 / product.bytes_of(1); }
  /// The pixels by which a window starts early, so that pairs of bytes are aligned.
  std::int64_t stem_lead() const { return entry_pixels() == 4 ? source().pads_before()[1] % 2 : 0; }
  std::int64_t stem_row_steps() const { return (stem_lead() + source().taps()[1] - 1) / (2 * entry_pixels()) + 1; }
  std::int64_t stem_entries_across() const;
  std::int64_t stem_trips() const;
  /// Whether more than 16 bits of the pixels and weights are used: for TF32, or where that is all but free.
  bool is_precise() const;

  /// The settings that stem_entry.cuh needs.
  std::string print_image() const;
  /// The order of the weights along K.
  std::vector<Tap> taps() const;

  std::int64_t stage_bytes() const;
  std::int64_t shared_bytes() const;
  std::int64_t column_tiles() const { return divide_up(product.columns, patching.columns); }
  /// Of one image, down (0) or across (1).
  Expr patches_along(int axis) const;
  Expr patches() const { return product.images * patches_along(0) * patches_along(1); }
  double estimate_microseconds(const Bindings& typical, const Target& target) const;

  const Task& task;
  Product product;
  Pooling pooling;
  Patching patching;
  bool is_stem;
};

}  // namespace ingot::cuda
