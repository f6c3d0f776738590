// Element types, vectors and launch ordering, for every kernel. NVRTC needs no CUDA header for any of it.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

#define DEVICE __device__ __forceinline__

struct Half {
  u16 bits;
  Half() = default;
  DEVICE explicit Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  DEVICE explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  /// Two values in one word, `low` first in memory.
  static DEVICE u32 pack(float low, float high) {
#if __CUDA_ARCH__ >= 800
    u32 word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
#else
    return Half(low).bits | u32(Half(high).bits) << 16;
#endif
  }
  static constexpr u32 kLowestPair = 0xfc00fc00;
  static DEVICE u32 max_pairs(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    u32 keeps;  // 1.0 in each half of `a` that is larger or NaN.
    asm("{.reg .b32 larger, nan; set.gt.f16x2.f16x2 larger, %1, %2; set.nan.f16x2.f16x2 nan, %1, %1;"
        "or.b32 %0, larger, nan;}"
        : "=r"(keeps)
        : "r"(a), "r"(b));
    const u32 mask = (keeps >> 10 & 0x10001) * 0xffff;
    return (a & mask) | (b & ~mask);
#endif
  }
};

struct BFloat16 {
  u16 bits;
  BFloat16() = default;
  DEVICE explicit operator float() const { return __uint_as_float(u32(bits) << 16); }
  static constexpr u32 kLowestPair = 0xff80ff80;
#if __CUDA_ARCH__ >= 800
  DEVICE explicit BFloat16(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  static DEVICE u32 pack(float low, float high) {
    u32 word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
  }
  static DEVICE u32 max_pairs(u32 a, u32 b) {
    asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }
#else
  DEVICE explicit BFloat16(float value) {
    const u32 word = __float_as_uint(value);
    bits = value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;  // Ties go to the even one.
  }
  static DEVICE u32 pack(float low, float high) { return BFloat16(low).bits | u32(BFloat16(high).bits) << 16; }
#endif
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

DEVICE float minus_infinity() { return __uint_as_float(0xff800000); }

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

/// Lets the next kernel start its own set-up. Call it early.
DEVICE void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Until this returns, earlier kernels may still be reading and writing activations and the workspace.
DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
