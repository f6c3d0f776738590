// What the products that work on consecutive rows of their result share.
#pragma once

#include "hopper.cuh"

struct ProductFeed {
  TensorMap sources[2];      ///< The activations, and those of a shortcut.
  const char* weights;       ///< [step][column][row bytes], swizzled.
  const char* next_weights;  ///< The same for the second product of a chain.
  Neighbours neighbours;
};

/// Loads the activations for the rows from one on.
template <class S>
struct RowLoader {
  const ProductFeed& feed;
  int row, x, y, image, z, volume;

  DEVICE RowLoader(const Arguments& a, const ProductFeed& feed, u32 row) : feed(feed), row(row) {
    const u32 width = S::width(a), height = S::height(a);
    x = row % width, y = row / width % height, image = row / width / height;
    z = image % u32(S::planes(a)), volume = image / u32(S::planes(a));
  }

  template <bool kToPair = false>
  DEVICE void load(u32 to, int step, Barrier done) const {
    if (S::kMainSteps == S::kSteps || step < S::kMainSteps) {
      load_from<typename S::Main, kToPair>(to, feed.sources[0], step, done);
    } else {
      load_from<typename S::Shortcut, kToPair>(to, feed.sources[1], step - S::kMainSteps, done);
    }
  }

  template <class Source, bool kToPair>
  DEVICE void load_from(u32 to, const TensorMap& map, u32 step, Barrier done) const {
    const u32 tap = Source::kTapsZ * Source::kTapsY * Source::kTapsX > 1 ? step / Source::kChannelSteps : 0;
    const int channel = (step - tap * Source::kChannelSteps) * (S::kRowBytes / sizeof(typename S::Element));
    if constexpr (Source::kIsMatrix) {
      tma::load_rows<kToPair>(to, map, channel, row, done);
    } else if constexpr (Source::kHasDepth) {
      const u32 line = tap / Source::kTapsX;
      tma::load_tap<kToPair>(to, map, channel, x * Source::kStrideX - Source::kPadX,
                             y * Source::kStrideY - Source::kPadY, z * Source::kStrideZ - Source::kPadZ, volume,
                             tap % Source::kTapsX * Source::kDilationX, line % Source::kTapsY * Source::kDilationY,
                             line / Source::kTapsY * Source::kDilationZ, done);
    } else {
      tma::load_tap<kToPair>(to, map, channel, x * Source::kStrideX - Source::kPadX,
                             y * Source::kStrideY - Source::kPadY, image, tap % Source::kTapsX * Source::kDilationX,
                             tap / Source::kTapsX * Source::kDilationY, done);
    }
  }
};
