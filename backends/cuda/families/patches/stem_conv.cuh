// A convolution over an image of at most four channels, in whatever type and layout it comes, on Hopper.
//
// A warpgroup converts its patch into entries, and multiplies them as the left factor.
//
// Every later layer magnifies the first one's rounding errors. So a small filter is `kPrecise`: pixels and weights are
// each a rounded value and a remainder, and the three products that matter are summed.
#pragma once

#include "patches.cuh"
#include "stem_entry.cuh"

template <class S, class Epilogue>
DEVICE void stem_conv(const Arguments& a, const PatchFeed& feed) {
  using Source = typename S::Main;
  using Entry = StemEntry<S>;
  constexpr int kRowSteps = S::kSteps / Source::kTapsY;          // Each step takes two entries of a window's row.
  constexpr int kEntryStep = Entry::kPixels / Source::kStrideX;  // From one of those to the next.
  constexpr int kAcross = S::kPatchWidth + (2 * kRowSteps - 1) * kEntryStep, kPitch = 16 * kAcross;
  constexpr int kEntries = kAcross * ((S::kPatchHeight - 1) * Source::kStrideY + Source::kTapsY);
  constexpr int kTrips = (kEntries + 127) / 128, kPlaneBytes = kTrips * 128 * 16;
  using Sums = wgmma::Sums<S, S::kPatchHeight / 8, S::kTileColumns>;

  __shared__ u64 barrier;
  release_next_kernel();
  const Patches<S> patches{a, feed};
  const Barrier weights_in{shared_address(&barrier)};
  const u32 entries = patches.rest + patches.group * (1 + S::kPrecise) * kPlaneBytes;
  if (warp_number() == 0 && is_elected()) {
    weights_in.init(1);
    publish_barriers();
    patches.load_weights(weights_in);
  }
  if (threadIdx.x * 8 < S::kTileColumns) Epilogue::prefetch(a, patches.column + threadIdx.x * 8);
  __syncthreads();
  wait_for_previous_kernel();

  // The next patch waits in registers, so that its loads are in flight while this one is multiplied.
  Entry waiting[kTrips];
  const auto fetch = [&](int index) {
    if (index >= patches.count) return;
    const auto patch = patches.at(index);
#pragma unroll
    for (int trip = 0; trip < kTrips; ++trip) {
      const u32 entry = threadIdx.x % 128 + 128 * trip;
      const int y = patch.y * Source::kStrideY - Source::kPadY + int(entry / kAcross);
      const int x = (patch.x + int(entry % kAcross)) * Source::kStrideX - Source::kPadX - S::kLead;
      waiting[trip].load({a, patch.image, y, x}, 0, entry < kEntries);
    }
  };
  fetch(patches.first);
  weights_in.wait(0);

  for (int index = patches.first; index < patches.count; index += patches.stride) {
#pragma unroll
    for (int trip = 0; trip < kTrips; ++trip) {
#pragma unroll
      for (int plane = 0; plane <= S::kPrecise; ++plane) {
        const auto word = [&](int i) { return waiting[trip].word(plane, i); };
        in_shared_memory<uint4>(entries + plane * kPlaneBytes + 16 * (threadIdx.x % 128 + 128 * trip)) = {
            word(0), word(1), word(2), word(3)};
      }
    }
    fence_async();
    sync_warpgroup(patches.group);
    fetch(index + patches.stride);

    const auto patch = patches.at(index);
    const u64 filters = wgmma::matrix<32>(patches.weights);
#pragma unroll 1
    for (int x = 0; x < S::kPatchWidth; x += 8) {
      const auto spot_of = [&](int piece) { return patches.template spot<Sums>(patch, x, piece); };
      const u64 input = wgmma::matrix<16, Source::kStrideY * kPitch, 16 * kEntryStep>(entries + 16 * x);
      wgmma::Finisher<Epilogue, Sums, 0> finisher;
      finisher.fetch(a, patches.column, spot_of);
      Sums sums;
      wgmma::begin();
#pragma unroll
      for (int term = 0; term < (S::kPrecise ? 3 : 1) * S::kSteps; ++term) {
        const int step = term % S::kSteps, plane = term / (2 * S::kSteps);
#pragma unroll
        for (int slab = 0; slab < S::kPatchHeight / 8; ++slab) {
          const int shift =
              (slab * 8 * Source::kStrideY + step / kRowSteps) * kPitch + step % kRowSteps * 32 * kEntryStep;
          S::mma(sums.values[slab], wgmma::advance(input, plane * kPlaneBytes + shift),
                 wgmma::advance(filters, term % (2 * S::kSteps) * Patches<S>::kStepBytes), term > 0);
        }
      }
      wgmma::commit();
      wgmma::wait<0>();
      sums.settle();
      finisher.finish(a, sums, spot_of, patches.template stager<Sums>(x));
    }
    sync_warpgroup(patches.group);
    if constexpr (S::kPools) patches.pool(patch);
  }
}
