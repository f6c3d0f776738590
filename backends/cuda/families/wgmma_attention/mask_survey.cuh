// Finds the keys for which a mask matters, so that an attention can skip the others. A causal mask needs no flag.
#pragma once

#include "attention_rows.cuh"

/// Of some rows: the bias is zero for the keys before `plain`, and hides those from `end` on.
struct alignas(8) Reach {
  int plain, end;
};
constexpr int kSurveyedRows = 16;

/// The workspace holds a Reach for each kSurveyedRows rows of each mask. All the heads of a batch share one mask.
template <class P>
DEVICE u32 reaches_per_mask(const Arguments& a) {
  return (P::queries(a) + kSurveyedRows - 1) / kSurveyedRows;
}

/// A block makes one Reach, with a warp for each row.
template <class P>
DEVICE void survey_mask(const Arguments& a) {
  // Past this gap, a key has no weight beside one that is seen. FP16's lowest value counts as hiding.
  constexpr float kHidden = -6e4f, kSeen = -5e3f;
  __shared__ Reach rows[kSurveyedRows];
  release_next_kernel();
  const Index head = Index(blockIdx.x / reaches_per_mask<P>(a)) * P::heads(a);
  const Index row =
      min(Index(blockIdx.x % reaches_per_mask<P>(a) * kSurveyedRows + threadIdx.x / 32), P::queries(a) - 1);
  const int keys = P::keys(a);
  Reach reach{keys, 0};
  bool sees = false;
  wait_for_previous_kernel();
#pragma unroll 8
  for (int key = threadIdx.x % 32; key < keys; key += 32) {
    const float bias = float(*P::bias(a, head, row, key));
    if (bias != 0) reach.plain = min(reach.plain, key);
    if (!(bias < kHidden)) reach.end = key + 1;
    sees |= bias > kSeen;
  }
  if (!__any_sync(~0u, sees)) reach.end = keys;
  const auto across_warp = [](Reach own) {
    return Reach{__reduce_min_sync(~0u, own.plain), __reduce_max_sync(~0u, own.end)};
  };
  reach = across_warp(reach);
  if (threadIdx.x % 32 == 0) rows[threadIdx.x / 32] = reach;
  __syncthreads();
  reach = across_warp(rows[threadIdx.x % kSurveyedRows]);
  if (threadIdx.x == 0) static_cast<Reach*>(a.workspace)[blockIdx.x] = reach;
}
