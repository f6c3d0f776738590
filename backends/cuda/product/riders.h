// The second parts of pairs that ride on a product's epilogue: Moments, and a max pool.
#pragma once

#include "cuda/product/product.h"

namespace ingot::cuda {

/// Whether the pair is a MatMul and the dense Moments of its result. moments.cuh stores them.
bool makes_moments(const Task& pair);

/// A square max pool after the convolution. The default stands for none.
struct Pooling {
  std::int64_t size = 1, stride = 1;
  Yx pads{};

  /// Null if the task is a pair of any other kind.
  static std::optional<Pooling> of(const Task& task, const Product& product);
  /// The windows that fit so many pixels.
  std::int64_t windows(std::int64_t pixels) const { return (pixels - size) / stride + 1; }
  /// The patches of so many `pixels` that cover one image, down (0) or across (1). They overlap as the windows do.
  Expr patches_along(const Task& task, const Product& product, int axis, std::int64_t pixels) const;
  /// A `struct Pool`, with its window and a function that stores 16 bytes of one pixel.
  std::string print(const Task& task, const Product& product, Yx patch) const;
};

}  // namespace ingot::cuda
