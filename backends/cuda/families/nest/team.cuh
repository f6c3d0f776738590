// A team is the threads of a block that share one point of a Nest's parallel axes, and split its inner axes.
#pragma once

#include "common.cuh"

/// Members are `kStride` threads apart. All the block's threads must make the same calls.
template <int kSize, int kStride, int kThreads>
struct Team {
  static constexpr int kPerBlock = kThreads / kSize;
  static DEVICE int member() { return threadIdx.x / kStride % kSize; }
  static DEVICE int number() { return kStride == 1 ? threadIdx.x / kSize : threadIdx.x % kStride; }

  /// Gives every member the combination of all their values, always in the same order.
  template <class T, class Combine>
  static DEVICE T reduce(T value, Combine combine) {
    constexpr int kInWarp = kStride >= 32 ? 1 : 32 / kStride < kSize ? 32 / kStride : kSize;
#pragma unroll
    for (int distance = kInWarp / 2; distance > 0; distance /= 2) {
      value = combine(value, T(__shfl_xor_sync(~0u, +value, distance * kStride)));
    }
    if constexpr (kSize > kInWarp) {
      __shared__ T partial[kSize / kInWarp][kPerBlock];
      __syncthreads();
      if (member() % kInWarp == 0) partial[member() / kInWarp][number()] = value;
      __syncthreads();
      value = partial[0][number()];
#pragma unroll
      for (int i = 1; i < kSize / kInWarp; ++i) value = combine(value, partial[i][number()]);
    }
    return value;
  }
};
