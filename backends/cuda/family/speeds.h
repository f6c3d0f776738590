// Rough speeds of a GPU, for ranking tactics before any is timed. All are for one microsecond.
#pragma once

#include <algorithm>

#include "cuda/device/known_gpus.h"

namespace ingot::cuda {

struct Speeds {
  static constexpr double kLaunchMicroseconds = 2.5;
  static constexpr double kCycles = 1700;
  /// From L2 to one multiprocessor, at best.
  static constexpr double kFetchedBytes = 50e3;

  double memory_bytes;
  double mma_flops;    ///< Of one multiprocessor, with mma.sync on 16-bit operands.
  double fp32_flops;   ///< Of one multiprocessor, without tensor cores.
  double cache_bytes;  ///< The size of L2.
  bool has_tf32;
  double fetched_bytes;  ///< From L2 to one multiprocessor, while they all read.

  /// Tensors that fill no more than half of L2 are mostly still there.
  double moving_microseconds(double bytes) const { return bytes / memory_bytes / (2 * bytes <= cache_bytes ? 1.7 : 1); }

  /// Of one multiprocessor, on the operands of a task's anchor.
  double flops(const Task& task) const {
    if (is_quantised(task.operand_type)) return 2 * mma_flops;
    return task.operand_type != DType::f32 ? mma_flops : task.tf32 && has_tf32 ? mma_flops / 2 : fp32_flops;
  }
};

inline bool has_16_bits(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
inline bool is_plain_float(DType dtype) { return has_16_bits(dtype) || dtype == DType::f32; }
inline bool has_tensor_cores(DType dtype) { return is_plain_float(dtype) || is_quantised(dtype); }

inline Speeds speeds_of(const Target& target) {
  constexpr double kSustained = 0.866, kCacheOverMemory = 3;
  // A driver may not know the memory's clock.
  const double memory =
      target.gigabytes_per_second > 0 ? kSustained * 1e3 * target.gigabytes_per_second : 9e3 * target.processors;
  const int hardware = hardware_architecture(target);
  const bool is_large = hardware >= 90 && hardware < 110;
  return {.memory_bytes = memory,
          .mma_flops = is_large                           ? 3.4e6
                       : hardware == 80 || hardware == 87 ? 2.3e6
                                                          : 1e6,
          .fp32_flops = hardware <= 80 ? 0.15e6 : 0.3e6,
          .cache_bytes = static_cast<double>(target.cache_bytes),
          .has_tf32 = !is_turing(target),
          .fetched_bytes = std::min(kCacheOverMemory * memory / target.processors, Speeds::kFetchedBytes)};
}

}  // namespace ingot::cuda
