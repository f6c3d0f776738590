#include "cpu/simd/gemm.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

// Two vectors of sums for each row, and three for operands, must fit in the registers.
constexpr int kTileRows = HWY_TARGET == HWY_AVX3 ? 8 : 6;
constexpr int kUnroll = 4;
static_assert(kPanel <= kWidestPanel);

/// Some rows of one panel of a block. `kWhole` says that the panel is not cut short by the last column.
template <bool kWhole>
struct Tile {
  float* sums;
  std::int64_t first_row, rows, column, width;

  HWY_INLINE std::size_t lanes(int half) const { return std::clamp<std::int64_t>(width - half * kLanes, 0, kLanes); }

  template <class Function>
  HWY_INLINE void map(const Function& function) const {
    for (float* at = sums; at < sums + rows * kPanel; at += kPanel) {
      store(at, function(load(at)));
      store(at + kLanes, function(load(at + kLanes)));
    }
  }

  template <class Function>
  HWY_INLINE void combine(Finish::Matrix operand, const Function& function) const {
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* from = operand.data + operand.offsets[first_row + row] + column * operand.column_stride;
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const Vector other = operand.column_stride == 0 ? splat(*from)
                             : kWhole                   ? load(from + half * kLanes)
                                                        : hn::LoadN(kFloats, from + half * kLanes, lanes(half));
        float* at = sums + row * kPanel + half * kLanes;
        store(at, function(load(at), other));
      }
    }
  }

  HWY_INLINE void write(Finish::Matrix destination) const {
    for (std::int64_t row = 0; row < rows; ++row) {
      float* to = destination.data + destination.offsets[first_row + row] + column;
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const Vector value = load(sums + row * kPanel + half * kLanes);
        kWhole ? store(to + half * kLanes, value) : hn::StoreN(value, kFloats, to + half * kLanes, lanes(half));
      }
    }
  }
};

HWY_NOINLINE void apply_curve(PostOp op, Tile<true> tile) {
  const Vector alpha = splat(op.alpha), beta = splat(op.beta);
  switch (op.kind) {
    case PostOp::Kind::hardswish:
      return tile.map([=](Vector x) HWY_ATTR {
        return hn::Mul(x, at_most(at_least(hn::MulAdd(x, alpha, beta), splat(0)), splat(1)));
      });
    case PostOp::Kind::swish:
      return tile.map([](Vector x) HWY_ATTR { return hn::Mul(x, sigmoid(x)); });
    case PostOp::Kind::sigmoid:
      return tile.map(sigmoid);
    case PostOp::Kind::tanh:
      return tile.map(tanh);
    case PostOp::Kind::gelu:
      return tile.map(gelu);
    case PostOp::Kind::gelu_tanh:
      return tile.map(gelu_tanh);
    default:
      return tile.map([=](Vector x) HWY_ATTR { return hn::MulAdd(x, alpha, beta); });
  }
}

template <bool kWhole>
HWY_INLINE void finish_tile(const Finish& finish, Tile<kWhole> tile) {
  for (int i = 0; i < finish.count; ++i) {
    const PostOp op = finish.ops[i];
    const Vector alpha = splat(op.alpha), beta = splat(op.beta);
    if (op.kind == PostOp::Kind::add) {
      tile.combine(finish.operands[i], [](Vector x, Vector y) HWY_ATTR { return hn::Add(x, y); });
    } else if (op.kind == PostOp::Kind::multiply) {
      tile.combine(finish.operands[i], [](Vector x, Vector y) HWY_ATTR { return hn::Mul(x, y); });
    } else if (op.kind == PostOp::Kind::clip) {
      tile.map([=](Vector x) HWY_ATTR { return at_most(at_least(x, alpha), beta); });
    } else if (op.kind == PostOp::Kind::leaky) {
      tile.map([=](Vector x) HWY_ATTR { return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, alpha), x); });
    } else {
      apply_curve(op, {tile.sums, tile.first_row, tile.rows});
    }
  }
  tile.write(finish.destination);
}

void finish_rows(const Finish& finish, float* sums, std::int64_t row, std::int64_t rows, std::int64_t column) {
  const std::int64_t width = finish.columns - column;
  if (width >= kPanel) return finish_tile<true>(finish, {sums, row, rows, column, kPanel});
  finish_tile<false>(finish, {sums, row, rows, column, width});
}

/// Starts fetching what finish_rows() will touch, which lies in short pieces that the hardware does not predict.
HWY_INLINE void prefetch_rows(const Finish& finish, std::int64_t row, std::int64_t rows, std::int64_t column) {
  const auto prefetch = [&](const Finish::Matrix& matrix) HWY_ATTR {
    for (std::int64_t i = row; i < row + rows; ++i) {
      for (int line = 0; line < kPanel; line += 16) __builtin_prefetch(matrix.data + matrix.offsets[i] + column + line);
    }
  };
  for (int i = 0; i < finish.count; ++i) {
    const Finish::Matrix& operand = finish.operands[i];
    if (operand.data && operand.column_stride == 1 && operand.offsets[row] != operand.offsets[row + rows - 1]) {
      prefetch(operand);
    }
  }
  prefetch(finish.destination);
}

/// Memory to fetch a little at a time, between multiplications.
struct Prefetch {
  const char* at;
  std::int64_t step;
};

template <int kRows>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, std::int64_t row, float* out, Prefetch& ahead) {
  Vector left[kRows], right[kRows];
  const float* a[kRows];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    const float* sums = product.sums + (row + i) * product.sums_stride;
    left[i] = product.accumulate ? load(sums) : splat(0);
    right[i] = product.accumulate ? load(sums + kLanes) : splat(0);
    a[i] = product.a + (row + i) * product.a_stride;
  }
  const float* b = product.b;
  const auto step = [&](std::int64_t k) HWY_ATTR __attribute__((always_inline)) {
    const Vector b_left = load(b), b_right = load(b + kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vector value = splat(a[i][k]);
      left[i] = hn::MulAdd(value, b_left, left[i]);
      right[i] = hn::MulAdd(value, b_right, right[i]);
    }
    b += kPanel;
  };
  const std::int64_t depth = product.depth, prefetch_step = ahead.step;
  const char* prefetch_at = ahead.at;
  std::int64_t k = 0;
  for (; k + kUnroll <= depth; k += kUnroll) {
    __builtin_prefetch(prefetch_at, 0, 2);
    prefetch_at += prefetch_step;
#pragma GCC unroll 4
    for (int i = 0; i < kUnroll; ++i) step(k + i);
  }
  for (; k < depth; ++k) step(k);
  ahead.at = prefetch_at;
  const std::int64_t out_stride = product.finish ? kPanel : product.sums_stride;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    store(out + i * out_stride, left[i]);
    store(out + i * out_stride + kLanes, right[i]);
  }
}

template <int kRows = kTileRows>
HWY_INLINE void multiply_rows(int rows, const PanelProduct& product, std::int64_t row, float* out, Prefetch& ahead) {
  if (rows == kRows) return multiply_tile<kRows>(product, row, out, ahead);
  if constexpr (kRows > 1) multiply_rows<kRows - 1>(rows, product, row, out, ahead);
}

void multiply(const PanelProduct& product) {
  const std::int64_t tiles = (product.rows + kTileRows - 1) / kTileRows;
  if (tiles == 0) return;
  // The next panel arrives evenly over this product, but no faster than a cache line at a time.
  constexpr std::int64_t kBytesPerStep = kUnroll * kPanel * sizeof(float);
  Prefetch ahead{reinterpret_cast<const char*>(product.next_b ? product.next_b : product.b),
                 product.next_b ? std::min<std::int64_t>((kBytesPerStep + tiles - 1) / tiles, 64) : 0};
  HWY_ALIGN float tile[kTileRows * kPanel];
  for (std::int64_t row = 0; row < product.rows;) {
    // The last two tiles share their rows evenly, since a short tile cannot hide the latency of its sums.
    const std::int64_t left = product.rows - row;
    const int rows = left >= 2 * kTileRows ? kTileRows : left > kTileRows ? (left + 1) / 2 : left;
    if (product.finish) prefetch_rows(*product.finish, row, rows, product.column);
    multiply_rows(rows, product, row, product.finish ? tile : product.sums + row * product.sums_stride, ahead);
    if (product.finish) finish_rows(*product.finish, tile, row, rows, product.column);
    row += rows;
  }
}

}  // namespace

const GemmKernels* gemm_table() {
  static constexpr GemmKernels kTable{kPanel, kTileRows, multiply, finish_rows};
  return &kTable;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(gemm_table);

const GemmKernels& gemm_kernels() { return *HWY_DYNAMIC_DISPATCH(gemm_table)(); }

}  // namespace ingot::cpu
#endif
