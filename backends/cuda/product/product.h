// The one description of a MatMul or Conv, from which every family of products starts.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/rounding.h"
#include "cuda/emit/body.h"

namespace ingot::cuda {

/// A pair of {y, x}.
using Yx = std::array<std::int64_t, 2>;

/// A 1x1 window with these strides.
op::Window point_window(const Ints& strides);

/// The first spatial axis of a 3-D convolution, whose planes are otherwise images.
struct Depth {
  Expr extent, step;  ///< Of the activations.
  std::int64_t taps = 1, stride = 1, dilation = 1, pad_before = 0, pad_after = 0;
};

/// One tensor of activations, and the weights that multiply it.
struct Source {
  int slot = 0;  ///< Of the activations; the weights are the task's next input.
  Operand x, weights;
  op::Window window = point_window({1, 1});

  // The rest is for a planar product, whose x is [images, channels, height, width], and whose weights are
  // [columns, channels / groups, taps z * taps y, taps x].
  std::optional<Depth> depth;
  std::int64_t taps_z() const { return depth ? depth->taps : 1; }
  std::int64_t channels() const { return x.shape[1].offset(); }
  Yx taps() const { return {window.size[0], window.size[1]}; }
  Yx strides() const { return {window.strides[0], window.strides[1]}; }
  Yx dilations() const { return {window.dilations[0], window.dilations[1]}; }
  Yx pads_before() const { return {window.pads_before[0].offset(), window.pads_before[1].offset()}; }
  Yx pads_after() const { return {window.pads_after[0].offset(), window.pads_after[1].offset()}; }
  /// The stride between pixels, if they are simply the rows of a matrix with one row for each row of the result.
  std::optional<Expr> row_stride() const;
  /// Whether its channels are contiguous, and everything else is in multiples of 16 bytes.
  bool is_aligned(DType dtype) const;
  /// Whether a first layer of so many `steps` has more than 16 bits to multiply, and can do so all but for free.
  bool is_cheaply_precise(std::int64_t steps) const {
    return steps <= 3 && x.dtype == DType::f32 && weights.dtype == DType::f32;
  }
};

/// Which axes of a result go where, when it is computed as a batch of matrices.
struct Dealing {
  Shape batches, rows;
  Expr columns;
};

struct Product {
  /// The task, or the first of a pair, has a MatMul or Conv as its anchor.
  explicit Product(const Task& task);

  /// A MatMul's first `batch_axes` axes are its batches.
  Dealing deal_matrices(std::size_t batch_axes) const;
  /// A Conv's batches number a group and, along each spatial axis, one of so many interleaved `phases`.
  Dealing deal_pixels(std::int64_t separate_groups, const Ints& phases) const;
  MatrixView view_of(const Dealing& dealing) const;

  DType dtype, result;  ///< The first is that of the activations, as they are multiplied.
  bool is_conv = false, transposed = false;
  std::int64_t groups = 1;
  Shape shape;                  ///< Of the result.
  std::vector<Source> sources;  ///< The main one, then a shortcut. They add up.

  // Of a planar product.
  Expr images, height, width;
  Expr planes = 1;  ///< So many images in a row are one volume.
  std::int64_t columns = 0;
  MatrixView view;

  /// Columns are packed in whole blocks of 32.
  std::int64_t packed_columns() const { return round_up(columns, 32); }
  std::int64_t bytes_of(std::int64_t channels) const { return channels * static_cast<std::int64_t>(size_of(dtype)); }
  /// The neighbouring columns that one thread finishes together: at least 16 bytes of them, where the tile allows.
  int run(int tile_columns) const {
    return size_of(result) == 1 && columns % 64 == 0 && tile_columns % 64 == 0 ? 16 : 8;
  }
  bool has_weights_in(int slot) const { return slot == sources.front().slot + 1 || slot == sources.back().slot + 1; }
};

/// The task's product restated as a *planar* one: a 2-D or 3-D convolution with constant weights and fixed padding,
/// whose rows are pixels. A dense layer is one over a single line. Null if it cannot be.
std::optional<Product> planar_product(const Task& task);
/// For a task that is known to have one.
inline Product product_of(const Task& task) { return planar_product(task).value(); }

}  // namespace ingot::cuda
