// A team is the threads of a block that share one sum, such as a point of a Nest's parallel axes.
#pragma once

#include "common.cuh"

/// Members are `kStride` threads apart. All the block's threads must make the same calls.
template <int kSize, int kStride, int kThreads>
struct Team {
  static constexpr int kPerBlock = kThreads / kSize;
  static constexpr int kInWarp = kStride >= 32 ? 1 : 32 / kStride < kSize ? 32 / kStride : kSize;
  static DEVICE int member() { return threadIdx.x / kStride % kSize; }
  static DEVICE int number() { return kStride == 1 ? threadIdx.x / kSize : threadIdx.x % kStride; }

  /// Gives every member the combination of all their values, always in the same order.
  template <class T, class Combine>
  static DEVICE T reduce(T value, Combine combine) {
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

  /// Gives each member `carry` combined with the values of those before it, and then adds everyone's to `carry`.
  template <class T, class Combine>
  static DEVICE T before(T value, T& carry, Combine combine) {
    const int place = member() % kInWarp;
#pragma unroll
    for (int distance = 1; distance < kInWarp; distance *= 2) {
      const T earlier = __shfl_up_sync(~0u, value, distance * kStride);
      if (place >= distance) value = combine(earlier, value);
    }
    const T within_warp = __shfl_up_sync(~0u, value, kStride % 32);
    T start = carry;
    if constexpr (kSize > kInWarp) {
      __shared__ T partial[kSize / kInWarp][kPerBlock];
      __syncthreads();
      if (place == kInWarp - 1) partial[member() / kInWarp][number()] = value;
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kSize / kInWarp; ++i) {
        if (i == member() / kInWarp) start = carry;
        carry = combine(carry, partial[i][number()]);
      }
    } else {
      carry = combine(carry, __shfl_sync(~0u, value, threadIdx.x % 32 + (kInWarp - 1 - place) * kStride));
    }
    return place > 0 ? combine(start, within_warp) : start;
  }
};
