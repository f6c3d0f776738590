// A MatMul or Conv with constant weights, as all the Hopper kernels see it: a 2-D convolution over channels-last
// pixels.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "cuda/emit/body.h"

namespace ingot::cuda {

/// A pair of {y, x}.
using Yx = std::array<std::int64_t, 2>;

/// One tensor of activations, and the weights that multiply it.
struct Source {
  int slot = 0;     ///< Of the activations; the weights are the task's next input.
  Operand x;        ///< [images, channels, height, width]
  Operand weights;  ///< [columns, channels / groups, taps y, taps x]
  std::int64_t channels = 0;
  Yx taps{1, 1}, strides{1, 1}, dilations{1, 1}, pads_before{}, pads_after{};

  /// The stride between pixels, if they are simply the rows of a matrix with one row for each row of the result.
  std::optional<Expr> row_stride() const;
  /// Whether TMA can load it: contiguous channels, and everything else in multiples of 16 bytes.
  bool is_aligned(DType dtype) const;
};

struct Product {
  DType dtype = DType::f16;  ///< Of the activations, as they are multiplied.
  DType result = DType::f16;
  std::int64_t columns = 0, groups = 1;
  Expr images, height, width;   ///< Of the result.
  std::vector<Source> sources;  ///< The main one, then a shortcut.
  MatrixView view;

  /// Columns are packed in whole blocks of 32.
  std::int64_t packed_columns() const { return (columns + 31) / 32 * 32; }
  std::int64_t bytes_of(std::int64_t channels) const { return channels * static_cast<std::int64_t>(size_of(dtype)); }
  /// The neighbouring columns that one thread finishes together: at least 16 bytes of them, where the tile allows.
  int run(int tile_columns) const {
    return size_of(result) == 1 && columns % 64 == 0 && tile_columns % 64 == 0 ? 16 : 8;
  }
  bool has_weights_in(int slot) const { return slot == sources.front().slot + 1 || slot == sources.back().slot + 1; }
};

bool has_wgmma(DType dtype, const Target& target);
/// Null unless the target is Hopper and the task, or the first of a pair, is such a product in a type of 8 or 16 bits.
std::optional<Product> as_product(const Task& task, const Target& target);
/// For a task that is known to be one.
Product product_of(const Task& task);

/// Throws if the copy engine could not number them.
std::int64_t rows_within_limit(const Product& product, const Bindings& symbols);

/// The bytes of each row that one step of K takes: 128, or fewer where that wastes much less on padding.
int row_bytes_for(std::int64_t bytes);
inline std::int64_t steps_for(std::int64_t bytes, int row_bytes) { return (bytes + row_bytes - 1) / row_bytes; }

int row_bytes_for(const Product& product);
std::int64_t steps_of(const Source& source, int row_bytes);
std::int64_t steps_of(const Product& product);

/// `Element`, `Sum`, `kRun`, and a function `mma` that adds 32 bytes of K to 64 rows of sums.
std::string print_mma(DType dtype, int columns, int run, bool left_in_registers = false);
/// The start of a kernel's source, up to and including `struct Settings {` and the members that all the kernels need:
/// the product's shape, `Main`, `Shortcut` and `mma`. `channels` are those of each source that one tile reads.
std::string print_settings(const Task& task, const Product& product, int tile_columns, int run, int row_bytes,
                           std::span<const std::int64_t> channels);

}  // namespace ingot::cuda
