#include "cpu/simd/gemm.h"

#include <algorithm>

#include "base/platform/compiler.h"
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

HWY_NOINLINE void finish_rows(const Finish& finish, float* sums, std::int64_t row, std::int64_t rows,
                              std::int64_t column) {
  if (!finish.is_basic) return finish_in_passes(finish, sums, row, rows, column);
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

constexpr int kUnroll = 4;
static_assert(kPanel <= kWidestPanel);

/// Starts fetching what finishing will touch, which lies in short pieces that the hardware does not predict.
HWY_INLINE void prefetch_rows(const Finish& finish, std::int64_t row, std::int64_t rows, std::int64_t column) {
  const auto prefetch = [&](const Finish::Matrix& matrix) HWY_ATTR {
    const int size = matrix.dtype == DType::f32 ? sizeof(float) : 1;
    for (std::int64_t i = row; i < row + rows; ++i) {
      const char* first = static_cast<const char*>(matrix.data) + (matrix.offsets[i] + column) * size;
      platform::prefetch(first);
      if (kPanel * size > 64) platform::prefetch(first + 64);
    }
  };
  for (int i = 0; i < finish.count; ++i) {
    const Finish::Matrix& operand = finish.operands[i];
    if (operand.data && operand.column_stride == 1 && !operand.has_equal_rows) prefetch(operand);
  }
  prefetch(finish.destination);
}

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
    platform::prefetch<platform::Cache::second>(prefetch_at);
    prefetch_at += prefetch_step;
#pragma GCC unroll 4
    for (int k = 0; k < kUnroll; ++k) step(k);
  }
  for (; left > 0; --left, ++a, b += kPanel) step(0);
  ahead.at = prefetch_at;
  product.finish ? tile.finish(*product.finish, row, product.column) : tile.write(sums, product.sums_stride);
}

void multiply(const PanelProduct& product) {
  if (product.rows == 0) return;
  Prefetch ahead(product.b, product.next_b, kUnroll * kPanel * sizeof(float), product.rows);
  for_each_tile(product.rows, [&](auto rows, std::int64_t row) HWY_ATTR {
    if (product.finish) prefetch_rows(*product.finish, row, rows, product.column);
    multiply_tile<rows>(product, row, ahead);
  });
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
