// GPUs to plan for without having them. INGOT_ACT_AS holds the GPU at hand to what one of them can do.
#pragma once

#include <map>
#include <string>

#include "plan/plan.h"

namespace ingot::cuda {

/// By the names that INGOT_ACT_AS takes. The figures are those of NVIDIA's data sheets.
inline const std::map<std::string, Target>& known_gpus() {
  // The model, architecture, multiprocessors, shared bytes of a block, bytes of L2, and GB/s.
  static const std::map<std::string, Target> gpus{
      {"t4", {"cuda", "Tesla T4", 75, 40, 64 << 10, 4 << 20, 320}},
      {"a100", {"cuda", "NVIDIA A100-SXM4-80GB", 80, 108, 163 << 10, 40 << 20, 2039}},
      {"rtx3060", {"cuda", "NVIDIA GeForce RTX 3060", 86, 28, 99 << 10, 3 << 20, 360}},
      {"orin", {"cuda", "Orin", 87, 16, 163 << 10, 4 << 20, 205}},
      {"l4", {"cuda", "NVIDIA L4", 89, 58, 99 << 10, 48 << 20, 300}},
      {"rtx4090", {"cuda", "NVIDIA GeForce RTX 4090", 89, 128, 99 << 10, 72 << 20, 1008}},
      {"rtx5090", {"cuda", "NVIDIA GeForce RTX 5090", 120, 170, 99 << 10, 96 << 20, 1792}},
  };
  return gpus;
}

/// The target itself or, with INGOT_ACT_AS, the same hardware with that GPU's instructions and shared memory.
Target as_requested(Target real);

inline bool is_stand_in(const Target& target) { return target.stand_in_architecture != 0; }
/// Of the GPU that really runs the kernels.
inline int hardware_architecture(const Target& target) {
  return is_stand_in(target) ? target.stand_in_architecture : target.architecture;
}

/// Turing has no cp.async, and its tensor cores take neither BF16 nor TF32.
inline bool is_turing(const Target& target) { return target.architecture < 80; }

/// The most that one multiprocessor holds.
inline int most_resident_threads(const Target& target) {
  const int architecture = target.architecture;
  return is_turing(target)                                                         ? 1024
         : architecture == 80 || architecture / 10 == 9 || architecture / 10 == 10 ? 2048
                                                                                   : 1536;
}

}  // namespace ingot::cuda
