// The inner loops of matrix products, for the best instruction set of this CPU.
//
// The right-hand matrix is packed into panels of GemmKernels::panel columns, each row-major and padded with zeros.
#pragma once

#include <array>
#include <cstdint>

#include "ingot/tensor.h"

namespace ingot::cpu {

/// One step of an epilogue that kernels can apply to a result while it is still in the cache.
struct PostOp {
  enum class Kind : std::uint8_t {
    add,        ///< x + operand. Alpha is 1 for this and the next.
    multiply,   ///< x * operand
    linear,     ///< alpha * x + beta
    clip,       ///< To [alpha, beta].
    leaky,      ///< alpha * x below zero.
    hardswish,  ///< x * clip(alpha * x + beta, 0, 1)
    swish,
    sigmoid,
    tanh,
    gelu,
    gelu_tanh,
    // The rest serve quantised networks. Their operands may be i8 or u8.
    add_scaled,       ///< x + alpha * operand
    add_product,      ///< x + alpha * operand * factor, where the factor has equal rows.
    multiply_scaled,  ///< x * (alpha * operand + beta)
    leaky_by,         ///< x * operand below zero, where the operand has equal rows.
    quantise,         ///< The nearest integer in [alpha, beta], or zero for NaN.
  };
  Kind kind = Kind::add;
  float alpha = 0, beta = 0;

  bool is_basic() const { return kind < Kind::add_scaled; }
  bool has_operand() const { return kind <= Kind::multiply || (!is_basic() && kind != Kind::quantise); }
};

inline constexpr int kMaxPostOps = 12;

/// How a block of rows is finished, and where it goes.
struct Finish {
  /// Element (row, column) is data[offsets[row] + column * column_stride]. The stride is 0 or 1.
  struct Matrix {
    void* data = nullptr;
    const std::int64_t* offsets = nullptr;
    std::int64_t column_stride = 1;
    DType dtype = DType::f32;  ///< Or i8 or u8, to which a destination saturates.
    bool has_equal_rows = false;
  };
  int count = 0;
  std::array<PostOp, kMaxPostOps> ops;
  std::array<Matrix, kMaxPostOps> operands, factors;
  Matrix destination;
  std::int64_t columns = 0;  ///< In the whole result.
  bool is_basic = true;      ///< So are all the ops, and the destination is FP32.
};

/// sums[rows, panel] = a[rows, depth] * b[depth, panel], or += if `accumulate`.
struct PanelProduct {
  const float* a = nullptr;
  std::int64_t a_stride = 0;
  const float* b = nullptr;
  float* sums = nullptr;
  std::int64_t sums_stride = 0;
  std::int64_t rows = 0, depth = 0;
  bool accumulate = false;
  /// The `b` of the next product, to fetch from memory meanwhile. May be null.
  const float* next_b = nullptr;
  /// If set, results go through it, as the columns from `column` on, and `sums` is only scratch.
  const Finish* finish = nullptr;
  std::int64_t column = 0;
};

inline constexpr int kWidestPanel = 32;

struct GemmKernels {
  int panel;      ///< The columns in a panel.
  int tile_rows;  ///< The rows that are multiplied at once.
  void (*multiply)(const PanelProduct& product);
  /// Finishes sums[rows, panel] as the block's rows from `row` and columns from `column`, and may overwrite it.
  void (*finish)(const Finish& finish, float* sums, std::int64_t row, std::int64_t rows, std::int64_t column);
};

const GemmKernels& gemm_kernels();

}  // namespace ingot::cpu
