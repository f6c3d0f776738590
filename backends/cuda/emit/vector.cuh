// Neighbouring elements, moved with the widest accesses that their alignment allows.
#pragma once

#include "codes.cuh"

#define EACH_LANE(width) _Pragma("unroll") for (int lane = 0; lane < (width); ++lane)

template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Vector {
  T lanes[kWidth];
};

/// Otherwise the compiler takes the words apart whenever it copies them.
template <class T, int kWidth>
  requires(sizeof(T) == 1 && kWidth % 4 == 0)
struct alignas(kWidth < 16 ? kWidth : 16) Vector<T, kWidth> {
  union {
    u32 words[kWidth / 4];
    T lanes[kWidth];
  };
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

template <class T, int kWidth>
DEVICE float as_float(const Vector<T, kWidth>& vector, int lane) {
  if constexpr (kIsByte<T> && kWidth % 4 == 0) {
    return byte_as_float<T>(vector.words[lane / 4], lane % 4);
  } else {
    return float(vector.lanes[lane]);
  }
}

/// With `kSaturates`, the values are floats and T is one of the types in codes.cuh.
template <int kAligned, bool kSaturates = false, class T, class Value, int kWidth>
DEVICE void store_vector(T* to, const Value (&values)[kWidth], bool wanted) {
  using Chunk = decltype(chunk_of<kAligned * sizeof(T)>());
  constexpr bool kPacks = kSaturates || ((kSame<T, Half> || kSame<T, BFloat16>) && kSame<Value, float>);
  Vector<T, kWidth> vector;
  if constexpr (kPacks && sizeof(vector) % 4 == 0) {
#pragma unroll
    for (int i = 0; i < int(sizeof(vector) / 4); ++i)
      reinterpret_cast<u32*>(&vector)[i] = pack_word<T>(values + 4 / sizeof(T) * i);
  } else if constexpr (kSaturates) {
    EACH_LANE(kWidth) vector.lanes[lane] = saturate<T>(values[lane]);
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
