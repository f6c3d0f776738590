// A convolution of stride 1 over few channels, on Hopper.
//
// Loading every tap on its own would read each input pixel from the L2 cache once for each tap. Here a patch is loaded
// once with its halo, and each tap is the same shared memory from a shifted address: the swizzle depends only on
// address bits, so wgmma can start at any pixel.
#pragma once

#include "patches.cuh"

template <class S, class Epilogue>
DEVICE void halo_conv(const Arguments& a, const PatchFeed& feed) {
  using Source = typename S::Main;
  constexpr int kSlabs = S::kPatchHeight / 8;
  constexpr int kPitch = (8 + (Source::kTapsX - 1) * Source::kDilationX) * S::kRowBytes;
  constexpr int kLoadBytes = kPitch * (S::kPatchHeight + (Source::kTapsY - 1) * Source::kDilationY);
  constexpr int kPlanes = Source::kTapsZ * Source::kChannelSteps;
  constexpr int kPlaneBytes = (kLoadBytes + 1023) / 1024 * 1024, kStageBytes = kPlaneBytes * kPlanes;
  using Sums = wgmma::Sums<S, kSlabs, S::kTileColumns>;

  __shared__ u64 barriers[1 + S::kGroups * S::kStages];
  release_next_kernel();
  const Patches<S> patches{a, feed};
  const Barrier weights_in{uniform(shared_address(barriers))}, full = weights_in[1 + patches.group * S::kStages];
  const u32 ring = patches.rest + patches.group * S::kStages * kStageBytes;
  const int warp = warp_number();
  if (warp == 0 && is_elected()) {
    tma::prefetch(feed.source);
    for (int i = 0; i <= S::kGroups * S::kStages; ++i) weights_in[i].init(1);
    publish_barriers();
    patches.load_weights(weights_in);
  }
  if (threadIdx.x * 8 < S::kTileColumns) Epilogue::prefetch(a, patches.column + threadIdx.x * 8);
  __syncthreads();
  wait_for_previous_kernel();

  const auto load = [&](u32 stage, int index) {
    if (warp % 4 != 0 || index >= patches.count || !is_elected()) return;
    const auto patch = patches.at(index);
    full[stage].arrive_expecting(kLoadBytes * kPlanes);
#pragma unroll
    for (int plane = 0; plane < kPlanes; ++plane) {
      const u32 to = ring + stage * kStageBytes + plane * kPlaneBytes;
      const int channel = (S::kIsDiagonal ? patches.column : 0) +
                          plane % Source::kChannelSteps * S::kRowBytes / int(sizeof(typename S::Element));
      const int x = patch.x - Source::kPadX, y = patch.y - Source::kPadY;
      if constexpr (Source::kHasDepth) {
        const int corner = patch.image % u32(S::planes(a)) * Source::kStrideZ - Source::kPadZ;
        tma::load_patch(to, feed.source, channel, x, y, corner + plane / Source::kChannelSteps * Source::kDilationZ,
                        patch.image / u32(S::planes(a)), full[stage]);
      } else {
        tma::load_patch(to, feed.source, channel, x, y, patch.image, full[stage]);
      }
    }
  };
  for (int stage = 0; stage < S::kStages; ++stage) load(stage, patches.first + stage * patches.stride);
  weights_in.wait(0);

  u32 turn = 0;
  for (int index = patches.first; index < patches.count; index += patches.stride, ++turn) {
    const auto patch = patches.at(index);
    const auto spot_of = [&](int piece) { return patches.template spot<Sums>(patch, 0, piece); };
    wgmma::Finisher<Epilogue, Sums, S::kRegisters - kSlabs * S::kTileColumns / 2 - 40> finisher;
    finisher.fetch(a, patches.column, spot_of);

    const u32 stage = turn % S::kStages;
    const u64 input = wgmma::matrix<S::kRowBytes, kPitch>(ring + stage * kStageBytes);
    const u64 filters = wgmma::matrix<S::kRowBytes>(patches.weights);
    Sums sums;
    full[stage].wait(turn / S::kStages);
    wgmma::begin();
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      const int tap = step / Source::kChannelSteps, line = tap / Source::kTapsX;
      const int shift = (line / Source::kTapsY * Source::kChannelSteps + step % Source::kChannelSteps) * kPlaneBytes +
                        line % Source::kTapsY * Source::kDilationY * kPitch +
                        tap % Source::kTapsX * Source::kDilationX * S::kRowBytes;
#pragma unroll
      for (int k = 0; k < S::kRowBytes; k += 32) {
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
          S::mma(sums.values[slab], wgmma::advance(input, shift + slab * 8 * kPitch + k),
                 wgmma::advance(filters, step * Patches<S>::kStepBytes + k), step + k > 0);
        }
      }
    }
    wgmma::commit();
    wgmma::wait<0>();
    sums.settle();
    sync_warpgroup(patches.group);
    load(stage, index + S::kStages * patches.stride);
    if (threadIdx.x == 0 && index + patches.stride >= patches.count) feed.neighbours.prefetch_upcoming();
    finisher.finish(a, sums, spot_of, patches.template stager<Sums>(0));
    if constexpr (S::kPools) sync_warpgroup(patches.group), patches.pool(patch);
  }
}
