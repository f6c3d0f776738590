// The stored types that the hardware does not convert for us. They match base/small_float.cpp and base/number.cpp.
#pragma once

#include "common.cuh"

template <int kBits, bool kSigned>
struct SmallInt {
  u8 bits;
  SmallInt() = default;
  DEVICE explicit SmallInt(int value) : bits(wrap(value)) {}
  DEVICE explicit operator int() const { return wrap(bits); }
  static DEVICE int wrap(int value) {
    const u32 top = u32(value) << (32 - kBits);
    return kSigned ? int(top) >> (32 - kBits) : int(top >> (32 - kBits));
  }
};

/// `kLargest`, `kOverflow` and `kNan` are the bits of the largest finite value, of anything larger, and of NaN.
template <int kExponentBits, int kMantissaBits, int kBias, u32 kLargest, u32 kOverflow, u32 kNan>
struct SmallFloat {
  static constexpr u32 kSign = 1u << (kExponentBits + kMantissaBits);
  static constexpr bool kUnsignedZero = kOverflow == kSign;
  u8 bits;

  SmallFloat() = default;
  DEVICE explicit SmallFloat(float value) {
    const u32 sign = __float_as_uint(value) >> 31 ? kSign : 0;
    const int exponent = max(int(__float_as_uint(value) >> 23 & 0xff) - 127, 1 - kBias);
    // The implicit bit, and any carry out of the mantissa, add themselves to the exponent.
    const u32 magnitude = (u32(exponent - 1 + kBias) << kMantissaBits) +
                          u32(rintf(fminf(ldexpf(fabsf(value), kMantissaBits - exponent), 256.f)));
    bits = value != value                    ? sign | kNan
           : magnitude == 0 && kUnsignedZero ? 0
                                             : sign | (magnitude > kLargest ? kOverflow : magnitude);
  }
  DEVICE explicit operator float() const {
#if __CUDA_ARCH__ >= 890
    if constexpr (kExponentBits == 4 && !kUnsignedZero) {
      u32 pair;
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16(bits)));
      return float(reinterpret_cast<const Half&>(pair));
    }
#endif
    const u32 magnitude = bits & (kSign - 1);
    const int field = max(int(magnitude >> kMantissaBits), 1);
    float value = ldexpf(float(magnitude - ((field - 1) << kMantissaBits)), field - kBias - kMantissaBits);
    if (magnitude > kLargest) value = __uint_as_float(magnitude == kOverflow && magnitude != kNan ? 0x7f800000 : ~0u);
    if (kUnsignedZero && bits == kNan) value = __uint_as_float(~0u);
    return bits & kSign ? -value : value;
  }
};

using Float8E4M3 = SmallFloat<4, 3, 7, 0x7e, 0x7f, 0x7f>;
using Float8E4M3Fnuz = SmallFloat<4, 3, 8, 0x7f, 0x80, 0x80>;
using Float8E5M2 = SmallFloat<5, 2, 15, 0x7b, 0x7c, 0x7e>;
using Float8E5M2Fnuz = SmallFloat<5, 2, 16, 0x7f, 0x80, 0x80>;
using Float4E2M1 = SmallFloat<2, 1, 1, 0x7, 0x7, 0x8>;

/// A bare exponent: no sign, no zero, and ties round up.
struct Float8E8M0 {
  u8 bits;
  Float8E8M0() = default;
  DEVICE explicit Float8E8M0(float value) {
    int exponent = 0;
    const float fraction = frexpf(value, &exponent);
    const int biased = exponent - (fraction < 0.75f) + 127;
    bits = !(value > 0) || fraction > 1 || biased < 0 ? 0xff : min(biased, 0xff);
  }
  DEVICE explicit operator float() const { return bits == 0xff ? __uint_as_float(~0u) : ldexpf(1.f, bits - 127); }
};
