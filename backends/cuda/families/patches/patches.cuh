// What the convolutions that work on rectangles of an image share. Each warpgroup takes patches in turn, on its own;
// the block keeps one column of tiles, and all its weights stay in shared memory.
//
// A max pool may follow, by way of shared memory. Patches then overlap as far as its windows do.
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
  static constexpr int kStepBytes = S::kTileColumns * S::kRowBytes, kWeightBytes = S::kWeightSteps * kStepBytes;
  using Pool = typename S::Pool;
  using Pooled = typename Pool::Element;
  static constexpr int kPixelBytes = sizeof(Pooled) * S::kTileColumns;
  static constexpr int kInChunk = 16 / sizeof(Pooled), kRunChunks = S::kRun / kInChunk;
  static constexpr int kStagingBytes = S::kPools ? S::kPatchWidth * S::kPatchHeight * kPixelBytes : 0;

  struct Patch {
    int x, y, image;
  };

  const Arguments& a;
  const PatchFeed& feed;
  const int group = warp_number() / 4;
  const int column = blockIdx.x % kColumnTiles * S::kTileColumns;
  const int width = S::width(a), height = S::height(a);
  const u32 across = S::across(a), down = S::down(a);
  /// The kernel's own shared memory starts here, after the weights and each group's results.
  const u32 weights = aligned_shared_memory(), rest = weights + kWeightBytes + S::kGroups * kStagingBytes;
  const int count = across * down * S::images(a);
  // Blocks come first in the numbering, so that a few patches spread over all the multiprocessors.
  const int first = blockIdx.x / kColumnTiles + group * (gridDim.x / kColumnTiles);
  const int stride = gridDim.x / kColumnTiles * S::kGroups;

  DEVICE Patch at(u32 index) const {
    if (feed.neighbours.backwards) index = count - 1 - index;
    return {int(index % across) * Pool::kAcross * Pool::kStride - Pool::kPadX,
            int(index / across % down) * Pool::kDown * Pool::kStride - Pool::kPadY, int(index / across / down)};
  }

  /// For one thread to call.
  DEVICE void load_weights(Barrier done) const {
    done.arrive_expecting(kWeightBytes);
    for (int step = 0; step < S::kWeightSteps; ++step) {
      const char* from = feed.weights + (step * S::kPackedColumns + column) * S::kRowBytes;
      tma::load(weights + step * kStepBytes, from, kStepBytes, done);
    }
  }

  /// For slabs stacked downwards, `left` pixels into the patch.
  template <class Sums>
  DEVICE wgmma::Spot<Index> spot(const Patch& patch, int left, int piece) const {
    int x = patch.x + left + Sums::row(piece) % 8, y = patch.y + Sums::row(piece) / 8;
    const int result_column = column + Sums::column(piece);
    if constexpr (S::kColumns % S::kTileColumns == 0)
      __builtin_assume(u32(result_column) / S::kRun < S::kColumns / S::kRun);
    const bool wanted = S::kPatchesFit || (u32(x) < width && u32(y) < height);
    if (!S::kPatchesFit) x = min(u32(x), width - 1), y = min(u32(y), height - 1);
    return {(Index(patch.image) * height + y) * width + x, result_column, wanted};
  }

  /// Pixels that are written together, or read together, use opposite halves of the banks.
  DEVICE uint4& staged(u32 x, u32 y, u32 chunk) const {
    const u32 pixel = y * S::kPatchWidth + (kPixelBytes > 64 ? x : x ^ x / 2 % 2);
    const u32 swizzled = kPixelBytes > 64 ? chunk ^ x % 2 * (kRunChunks > 1 ? 1 : 4) : chunk;
    return in_shared_memory<uint4>(weights + kWeightBytes + group * kStagingBytes + pixel * kPixelBytes +
                                   16 * swizzled);
  }

  /// What follows each piece of an epilogue.
  template <class Sums>
  DEVICE auto stager(int left) const {
    return [this, left](int piece, const wgmma::Spot<Index>& spot, const float* run) {
      if constexpr (S::kPools) {
#pragma unroll
        for (int chunk = 0; chunk < kRunChunks; ++chunk) {
          const auto word = [&](int i) {
            return spot.wanted ? pack_word<Pooled>(run + kInChunk / 4 * (4 * chunk + i)) : Peak<Pooled>::kLowest;
          };
          staged(left + Sums::row(piece) % 8, Sums::row(piece) / 8, Sums::column(piece) / kInChunk + chunk) = {
              word(0), word(1), word(2), word(3)};
        }
      }
    };
  }

  /// Call once the whole group has staged its results.
  DEVICE void pool(const Patch& patch) const {
    constexpr u32 kChunks = S::kTileColumns / kInChunk, kItems = Pool::kAcross * Pool::kDown * kChunks;
    const u32 first_x = u32(patch.x + Pool::kPadX) / Pool::kStride,
              first_y = u32(patch.y + Pool::kPadY) / Pool::kStride;
#pragma unroll
    for (u32 first = 0; first < kItems; first += 128) {
      const u32 item = first + threadIdx.x % 128, chunk = item % kChunks;
      const u32 x = item / kChunks % Pool::kAcross, y = item / kChunks / Pool::kAcross;
      if (item >= kItems) break;
      const uint4 corner = staged(x * Pool::kStride, y * Pool::kStride, chunk);
      Peak<Pooled> p0(corner.x), p1(corner.y), p2(corner.z), p3(corner.w);
#pragma unroll
      for (int tap = 1; tap < Pool::kSize * Pool::kSize; ++tap) {
        const uint4 next = staged(x * Pool::kStride + tap % Pool::kSize, y * Pool::kStride + tap / Pool::kSize, chunk);
        p0.include(next.x), p1.include(next.y), p2.include(next.z), p3.include(next.w);
      }
      Pool::store(a, patch.image, column + kInChunk * chunk, first_y + y, first_x + x,
                  {p0.result(), p1.result(), p2.result(), p3.result()});
    }
  }
};
