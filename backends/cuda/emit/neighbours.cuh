// What a kernel is told of the steps before and after it.
#pragma once

#include "common.cuh"

struct Neighbours {
  const char* upcoming;  ///< The weights of a later step.
  u32 upcoming_bytes;
  int backwards;  ///< Starts at the end of the tensors, which the step before has left in the L2 cache.

  /// Only in hopper.cuh. For one thread of each block to call, once its own loads are under way.
  DEVICE void prefetch_upcoming() const;

  /// For every thread to call. They take sectors in turn.
  DEVICE void prefetch_upcoming_together() const {
#pragma unroll 1
    for (u64 at = 32 * (u64(blockIdx.x) * blockDim.x + threadIdx.x); at < upcoming_bytes;
         at += 32 * u64(gridDim.x) * blockDim.x)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(upcoming + at));
  }
};
