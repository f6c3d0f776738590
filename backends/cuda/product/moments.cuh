// The op::Moments of a product's result, made in its epilogue.
#pragma once

#include "common.cuh"

/// Four neighbouring lanes hold one run between them, and the whole warp calls this.
DEVICE void store_run_of_moments(float* moments, auto rows, int columns, auto row, int column, const auto& results,
                                 bool wanted) {
  float sum = results[0], squares = results[0] * results[0];
#pragma unroll
  for (int i = 1; i < 8; ++i) sum += results[i], squares += results[i] * results[i];
  const int is_odd = threadIdx.x % 2;
  float total = (is_odd ? squares : sum) + __shfl_xor_sync(~0u, is_odd ? sum : squares, 1);
  total += __shfl_xor_sync(~0u, total, 2);
  if (wanted && threadIdx.x % 4 < 2 && column < columns)
    moments[(is_odd * (columns / 32) + u32(column) / 32) * rows + row] = total;
}
