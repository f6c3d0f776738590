// Fast conversions between floats and the 8-bit types that tensor cores multiply.
#pragma once

#include "narrow_types.cuh"

template <class T>
constexpr bool kIsByte = kSame<T, u8> || kSame<T, signed char>;

/// The elements of one word, from as many floats. Those of 8 bits are rounded to the nearest, and saturate.
template <class T>
DEVICE u32 pack_word(const float* values) {
  u32 word = 0;
  if constexpr (kSame<T, float>) {
    word = __float_as_uint(values[0]);
  } else if constexpr (sizeof(T) == 2) {
    word = T::pack(values[0], values[1]);
  } else if constexpr (kIsByte<T>) {
    // The assembler makes one instruction of each pair. A conversion alone would take eight times as long.
#define PACK_PAIR(type)                                                                                             \
  asm("{.reg .s32 a, b; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.pack.sat." type ".s32.b32 %0, b, a, %0;}" \
      : "+r"(word)                                                                                                  \
      : "f"(values[i]), "f"(values[i + 1]))
#pragma unroll
    for (int i = 2; i >= 0; i -= 2) {
      if constexpr (kSame<T, u8>) PACK_PAIR("u8");
      if constexpr (!kSame<T, u8>) PACK_PAIR("s8");
    }
#undef PACK_PAIR
  } else {
#if __CUDA_ARCH__ >= 890
    asm("{.reg .b16 a, b; cvt.rn.satfinite.e4m3x2.f32 a, %2, %1; cvt.rn.satfinite.e4m3x2.f32 b, %4, %3;"
        "mov.b32 %0, {a, b};}"
        : "=r"(word)
        : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
#else
#pragma unroll
    for (int i = 0; i < 4; ++i)
      word |= u32(T(fabsf(values[i]) > 448 ? copysignf(448, values[i]) : values[i]).bits) << 8 * i;
#endif
  }
  return word;
}

DEVICE u32 to_tf32(float value) {
  u32 word;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
  return word;
}

template <class T>
DEVICE T saturate(float value) {
  const float values[] = {value, 0, 0, 0};
  const u8 code = pack_word<T>(values);
  return reinterpret_cast<const T&>(code);
}

/// A byte of a word becomes the mantissa of a float, which is several times faster than converting it.
template <class T>
DEVICE float byte_as_float(u32 word, int index) {
  constexpr u32 kBias = kSame<T, u8> ? 0 : 0x80;
  return __uint_as_float(__byte_perm(word ^ kBias * 0x01010101, 0x4b000000, 0x7440 + index)) - (0x1p23f + kBias);
}

/// The largest of each element of some words, and a word that never is.
template <class T>
struct Peak {
  u32 word;
  static constexpr u32 kLowest = T::kLowestPair;
  DEVICE explicit Peak(u32 first) : word(first) {}
  DEVICE void include(u32 next) { word = T::max_pairs(word, next); }
  DEVICE u32 result() const { return word; }
};

template <>
struct Peak<float> {
  u32 word;
  static constexpr u32 kLowest = 0xff800000;
  DEVICE explicit Peak(u32 first) : word(first) {}
  DEVICE void include(u32 next) { asm("max.NaN.f32 %0, %0, %1;" : "+r"(word) : "r"(next)); }
  DEVICE u32 result() const { return word; }
};

#if __CUDA_ARCH__ >= 900
/// Hopper compares pairs of 16 bits, whose high bytes decide.
template <class T>
  requires kIsByte<T>
struct Peak<T> {
  u32 odd, even;
  static constexpr u32 kLowest = kSame<T, u8> ? 0 : 0x80808080;
  DEVICE explicit Peak(u32 first) : odd(first), even(first << 8) {}
  DEVICE void include(u32 next) { odd = max_pairs(odd, next), even = max_pairs(even, next << 8); }
  DEVICE u32 result() const { return __byte_perm(even, odd, 0x7351); }
  static DEVICE u32 max_pairs(u32 a, u32 b) {
    if constexpr (kSame<T, u8>) asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    if constexpr (!kSame<T, u8>) asm("max.s16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }
};
#else
/// Other GPUs compare whole words, whose high bytes decide.
template <class T>
  requires kIsByte<T>
struct Peak<T> {
  u32 words[4];
  static constexpr u32 kLowest = kSame<T, u8> ? 0 : 0x80808080;
  DEVICE explicit Peak(u32 first) : words{first << 24, first << 16, first << 8, first} {}
  DEVICE void include(u32 next) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 raised = next << (24 - 8 * i);
      words[i] = kSame<T, u8> ? max(words[i], raised) : u32(max(int(words[i]), int(raised)));
    }
  }
  DEVICE u32 result() const {
    return __byte_perm(__byte_perm(words[0], words[1], 0x73), __byte_perm(words[2], words[3], 0x73), 0x5410);
  }
};
#endif
