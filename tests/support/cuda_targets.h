// GPUs to compile for, as their drivers describe them.
#pragma once

#include <vector>

#include "plan/plan.h"

namespace ingot::test {

inline Target h100() { return {"cuda", "NVIDIA H100 80GB HBM3", 90, 132, 232448}; }

/// One GPU of each architecture that has only the portable kernels.
inline std::vector<Target> portable_gpus() {
  return {{"cuda", "NVIDIA A100-SXM4-80GB", 80, 108, 166912},
          {"cuda", "NVIDIA GeForce RTX 3090", 86, 82, 101376},
          {"cuda", "Orin", 87, 16, 166912},
          {"cuda", "NVIDIA GeForce RTX 4090", 89, 128, 101376},
          {"cuda", "NVIDIA GeForce RTX 5090", 120, 170, 101376}};
}

}  // namespace ingot::test
