// GPUs to compile for, as their drivers describe them. The others are in cuda/device/known_gpus.h.
#pragma once

#include "cuda/device/known_gpus.h"

namespace ingot::test {

inline Target h100() { return {"cuda", "NVIDIA H100 80GB HBM3", 90, 132, 232448, 50 << 20, 3352}; }

}  // namespace ingot::test
