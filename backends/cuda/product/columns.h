// A dense layer whose warps each take 16 columns of its weights as they lie in memory. columns.cuh reads them.
#pragma once

#include <optional>

#include "cuda/family/packing.h"
#include "cuda/product/product.h"

namespace ingot::cuda {

bool has_packed_kernel(const op::Coding& coding, std::int64_t depth, DType dtype);

struct DenseLayer {
  static constexpr std::int64_t kTile = 16;

  /// Null unless the task multiplies aligned rows of 16 bits by a constant matrix, which may be packed.
  static std::optional<DenseLayer> of(const Task& task);

  /// The depth that a warp takes at once, and the shared memory that it needs for that.
  std::int64_t step() const { return coding ? 512 / coding->bits : 64; }
  std::int64_t slot_bytes() const {
    return coding ? kTile * (64 + 2 * step() / block() * (has_zeros ? 2 : 1)) : kTile * 128;
  }
  /// Larger blocks are stored as several, so that each step has a whole word of scales.
  std::int64_t block() const { return std::min(coding->block, step() / 2); }
  std::int64_t tiles() const { return divide_up(columns, kTile); }
  /// Of the scales and zero points.
  std::vector<Packing> packings(const Task& task) const;
  /// The members of a `struct Layer`.
  std::string print() const;

  DType dtype;
  std::int64_t depth, columns;
  std::optional<op::Coding> coding;
  bool has_zeros;
  MatrixView view;
  Expr first_row, row_stride;  ///< In elements.
};

}  // namespace ingot::cuda
