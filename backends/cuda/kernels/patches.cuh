// What the convolutions that work on rectangles of an image share. Each warpgroup takes patches in turn, on its own;
// the block keeps one column of tiles, and all its weights stay in shared memory.
#pragma once

#include "hopper.cuh"

struct PatchFeed {
  TensorMap source;
  const char* weights;  ///< [step][column][row bytes], swizzled.
  Neighbours neighbours;
};

/// A patch is `S::kPatchWidth` by `S::kPatchHeight` output pixels, and a slab of sums is 8 by 8 of them.
template <class S>
struct Patches {
  static constexpr int kColumnTiles = (S::kColumns + S::kTileColumns - 1) / S::kTileColumns;
  static constexpr int kStepBytes = S::kTileColumns * S::kRowBytes, kWeightBytes = S::kSteps * kStepBytes;

  struct Patch {
    int x, y, image;
  };

  const Arguments& a;
  const PatchFeed& feed;
  const int group = warp_number() / 4;
  const int column = blockIdx.x % kColumnTiles * S::kTileColumns;
  const int width = S::width(a), height = S::height(a);
  const u32 across = (width + S::kPatchWidth - 1) / S::kPatchWidth,
            down = (height + S::kPatchHeight - 1) / S::kPatchHeight;
  const int count = across * down * S::images(a);
  // Blocks come first in the numbering, so that a few patches spread over all the multiprocessors.
  const int first = blockIdx.x / kColumnTiles + group * (gridDim.x / kColumnTiles);
  const int stride = gridDim.x / kColumnTiles * S::kGroups;

  DEVICE Patch at(u32 index) const {
    if (feed.neighbours.backwards) index = count - 1 - index;
    return {int(index % across) * S::kPatchWidth, int(index / across % down) * S::kPatchHeight,
            int(index / across / down)};
  }

  /// For one thread to call.
  DEVICE void load_weights(u32 to, Barrier done) const {
    done.arrive_expecting(kWeightBytes);
    for (int step = 0; step < S::kSteps; ++step) {
      const char* from = feed.weights + (step * S::kPackedColumns + column) * S::kRowBytes;
      tma::load(to + step * kStepBytes, from, kStepBytes, done);
    }
  }

  /// For slabs stacked downwards from (x, y).
  template <class Sums>
  DEVICE wgmma::Spot<Index> spot(int image, int x, int y, int piece) const {
    x += Sums::row(piece) % 8, y += Sums::row(piece) / 8;
    const int result_column = column + Sums::column(piece);
    if constexpr (S::kColumns % S::kTileColumns == 0) __builtin_assume(u32(result_column) / 8 < S::kColumns / 8);
    const bool wanted = S::kPatchesFit || (x < width && y < height);
    if (!S::kPatchesFit) x = min(x, width - 1), y = min(y, height - 1);
    return {(Index(image) * height + y) * width + x, result_column, wanted};
  }
};
