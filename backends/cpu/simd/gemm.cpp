#include "cpu/simd/gemm.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

HWY_NOINLINE void apply_curve(PostOp op, float* values, int count) {
  const auto map = [=](const auto& function) INGOT_INLINE_LAMBDA {
    for (float* at = values; at < values + count; at += kPanel) {
      const Vector left = function(load(at)), right = function(load(at + kLanes));
      store(at, left);
      store(at + kLanes, right);
    }
  };
  const Vector alpha = splat(op.alpha), beta = splat(op.beta);
  switch (op.kind) {
    case PostOp::Kind::hardswish:
      return map([=](Vector x) HWY_ATTR {
        return hn::Mul(x, at_most(at_least(hn::MulAdd(x, alpha, beta), splat(0)), splat(1)));
      });
    case PostOp::Kind::swish:
      return map([](Vector x) HWY_ATTR { return hn::Mul(x, sigmoid(x)); });
    case PostOp::Kind::sigmoid:
      return map(sigmoid);
    case PostOp::Kind::tanh:
      return map(tanh);
    case PostOp::Kind::gelu:
      return map(gelu);
    case PostOp::Kind::gelu_tanh:
      return map(gelu_tanh);
    default:
      return map([=](Vector x) HWY_ATTR { return hn::MulAdd(x, alpha, beta); });
  }
}

HWY_NOINLINE void finish_rows(const Finish& finish, const float* sums, std::int64_t row, std::int64_t rows,
                              std::int64_t column) {
  const std::int64_t end = row + rows;
  for (; row + 4 <= end && finish.columns - column >= kPanel; row += 4, sums += 4 * kPanel) {
    Tile<4> tile;
    tile.read(sums);
    tile.finish<true>(finish, row, column);
  }
  for (; row < end; ++row, sums += kPanel) {
    Tile<1> tile;
    tile.read(sums);
    tile.finish<false>(finish, row, column);
  }
}

namespace {

// Two vectors of sums for each row, and three for operands, must fit in the registers.
constexpr int kTileRows = HWY_TARGET == HWY_AVX3 ? 8 : 6;
constexpr int kUnroll = 4;
static_assert(kPanel <= kWidestPanel);

/// Starts fetching what finishing will touch, which lies in short pieces that the hardware does not predict.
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
HWY_NOINLINE void multiply_tile(const PanelProduct& product, std::int64_t row, Prefetch& ahead) {
  Tile<kRows> tile;
  float* sums = product.sums + row * product.sums_stride;
  product.accumulate ? tile.read(sums, product.sums_stride) : tile.clear();
  const float *a = product.a + row * product.a_stride, *b = product.b;
  const std::int64_t a_stride = product.a_stride;
  const auto step = [&](int k) INGOT_INLINE_LAMBDA {
    const Vector left = load(b + k * kPanel), right = load(b + k * kPanel + kLanes);
    tile.each([&](Vector& sum, int i, int lane)
                  INGOT_INLINE_LAMBDA { sum = axpy(a[i * a_stride + k], lane == 0 ? left : right, sum); });
  };
  const std::int64_t prefetch_step = ahead.step;
  const char* prefetch_at = ahead.at;
  std::int64_t left = product.depth;
  for (; left >= kUnroll; left -= kUnroll, a += kUnroll, b += kUnroll * kPanel) {
    __builtin_prefetch(prefetch_at, 0, 2);
    prefetch_at += prefetch_step;
#pragma GCC unroll 4
    for (int k = 0; k < kUnroll; ++k) step(k);
  }
  for (; left > 0; --left, ++a, b += kPanel) step(0);
  ahead.at = prefetch_at;
  product.finish ? tile.finish(*product.finish, row, product.column) : tile.write(sums, product.sums_stride);
}

template <int kRows = kTileRows>
HWY_INLINE void multiply_rows(int rows, const PanelProduct& product, std::int64_t row, Prefetch& ahead) {
  if (rows == kRows) return multiply_tile<kRows>(product, row, ahead);
  if constexpr (kRows > 1) multiply_rows<kRows - 1>(rows, product, row, ahead);
}

void multiply(const PanelProduct& product) {
  const std::int64_t tiles = (product.rows + kTileRows - 1) / kTileRows;
  if (tiles == 0) return;
  // The next panel arrives evenly over this product, but no faster than a cache line at a time.
  constexpr std::int64_t kBytesPerStep = kUnroll * kPanel * sizeof(float);
  Prefetch ahead{reinterpret_cast<const char*>(product.next_b ? product.next_b : product.b),
                 product.next_b ? std::min<std::int64_t>((kBytesPerStep + tiles - 1) / tiles, 64) : 0};
  for (std::int64_t row = 0; row < product.rows;) {
    // The last two tiles share their rows evenly, since a short tile cannot hide the latency of its sums.
    const std::int64_t left = product.rows - row;
    const int rows = left >= 2 * kTileRows ? kTileRows : left > kTileRows ? (left + 1) / 2 : left;
    if (product.finish) prefetch_rows(*product.finish, row, rows, product.column);
    multiply_rows(rows, product, row, ahead);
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
