// Neighbouring elements, moved with the widest accesses that their alignment allows.
#pragma once

#include "common.cuh"

#define EACH_LANE(width) _Pragma("unroll") for (int lane = 0; lane < (width); ++lane)

template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Vector {
  T lanes[kWidth];
};

template <int kBytes>
DEVICE auto chunk_of() {
  if constexpr (kBytes >= 16) return uint4();
  if constexpr (kBytes == 8) return uint2();
  if constexpr (kBytes == 4) return u32();
  if constexpr (kBytes == 2) return u16();
  if constexpr (kBytes == 1) return u8();
}

/// `from` is a multiple of `kAligned` elements. Only constants may take the read-only path, whose loads the compiler is
/// free to move above wait_for_previous_kernel().
template <int kWidth, int kAligned, bool kConstant, class T>
DEVICE Vector<T, kWidth> load_vector(const T* from) {
  using Chunk = decltype(chunk_of<kAligned * sizeof(T)>());
  Vector<T, kWidth> vector;
#pragma unroll
  for (int i = 0; i < int(sizeof(vector) / sizeof(Chunk)); ++i) {
    const Chunk* chunk = reinterpret_cast<const Chunk*>(from) + i;
    reinterpret_cast<Chunk*>(&vector)[i] = kConstant ? __ldg(chunk) : *chunk;
  }
  return vector;
}

template <bool kConstant, class T>
DEVICE T load_scalar(const T* from) {
  return load_vector<1, 1, kConstant>(from).lanes[0];
}

template <int kAligned, class T, class Value, int kWidth>
DEVICE void store_vector(T* to, const Value (&values)[kWidth], bool wanted) {
  using Chunk = decltype(chunk_of<kAligned * sizeof(T)>());
  Vector<T, kWidth> vector;
  if constexpr ((kSame<T, Half> || kSame<T, BFloat16>) && kSame<Value, float> && kWidth % 2 == 0) {
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) reinterpret_cast<u32*>(&vector)[i] = T::pack(values[2 * i], values[2 * i + 1]);
  } else {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) vector.lanes[i] = T(values[i]);
  }
#pragma unroll
  for (int i = 0; i < int(sizeof(vector) / sizeof(Chunk)); ++i) {
    if (wanted) reinterpret_cast<Chunk*>(to)[i] = reinterpret_cast<const Chunk*>(&vector)[i];
  }
}

/// Starts to bring a constant into the cache.
DEVICE void prefetch(const void* constant) { asm volatile("prefetch.global.L1 [%0];" ::"l"(constant)); }
