// Sixteen bytes of an image as wgmma takes them: a few neighbouring pixels of four channels. There is one entry for
// each output column, so eight in a row are one of wgmma's unswizzled core matrices, and the rest of a window's row
// lies in the entries further on. An image is thus multiplied where it is, with no im2col copy.
#pragma once

#include "hopper.cuh"

/// A pixel of the source, which may lie outside it, from which its neighbours are read.
template <class S>
struct StemCorner {
  const Arguments& a;
  int y, x;
  decltype(Arguments::in0) address;

  DEVICE StemCorner(const Arguments& a, int image, int y, int x) : a(a), y(y), x(x) {
    address =
        a.in0 + (S::source_offset(a) + image * S::image_stride(a) + y * S::row_stride(a) + x * S::pixel_stride(a));
    asm volatile("" : "+l"(address));  // Otherwise each load works it out again, behind its own test.
    __builtin_assume(__isGlobal(address));
  }

  DEVICE bool has(int channel, int down, int right) const {
    return channel < S::kChannels && u32(y + down) < u32(S::source_height(a)) &&
           u32(x + right) < u32(S::source_width(a));
  }
  DEVICE const auto& at(i64 channel, i64 down, i64 right) const {
    return address[channel * S::channel_stride(a) + down * S::row_stride(a) + right * S::pixel_stride(a)];
  }
};

/// An entry of two pixels in 16-bit floats, one after the other.
template <class S, bool kIsBytes = sizeof(typename S::Element) == 1>
struct StemEntry {
  using Element = typename S::Element;
  static constexpr int kPixels = 2;
  float values[8];

  DEVICE void load(const StemCorner<S>& from, int down, bool is_wanted = true) {
#pragma unroll
    for (int i = 0; i < 8; ++i)
      values[i] = is_wanted && from.has(i % 4, down, i / 4) ? float(from.at(i % 4, down, i / 4)) : 0.f;
  }
  /// The second plane holds what rounding took from the first.
  DEVICE u32 word(int plane, int i) const {
    const auto part_of = [&](float value) { return plane == 0 ? value : value - float(Element(value)); };
    return Element::pack(part_of(values[2 * i]), part_of(values[2 * i + 1]));
  }
};

/// An entry of four pixels in bytes, a channel at a time. They are read in pairs.
template <class S>
struct StemEntry<S, true> {
  static constexpr int kPixels = 4;
  u32 pairs[8];

  DEVICE void load(const StemCorner<S>& from, int down, bool is_wanted = true) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int channel = i / 2, right = i % 2 * 2;
      pairs[i] =
          is_wanted && from.has(channel, down, right) ? reinterpret_cast<const u16&>(from.at(channel, down, right)) : 0;
    }
  }
  DEVICE u32 word(int, int i) const { return __byte_perm(pairs[2 * i], pairs[2 * i + 1], 0x5410); }
};
