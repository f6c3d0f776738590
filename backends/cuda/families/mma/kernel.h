// Launches the kernels of this folder, which take their Arguments and Neighbours.
#pragma once

#include "cuda/families/mma/layout.h"

namespace ingot::cuda {

inline constexpr std::int64_t kCombiningThreads = 64;

struct MmaLaunch {
  Expr blocks;
  std::int64_t threads = 0, shared_bytes = 0;
  std::int64_t parts = 1;
  Expr runs;  ///< Of eight sums, which a second kernel combines if there are several parts.
};

/// `printed` is the task whose Arguments the source has.
std::unique_ptr<Kernel> load_mma(const Loading& loading, const Task& printed, std::span<const Packing> packings,
                                 const MmaLaunch& launch);

}  // namespace ingot::cuda
