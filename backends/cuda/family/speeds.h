// Rough speeds of a GPU, for ranking tactics before any is timed. All are for one microsecond.
#pragma once

#include "plan/plan.h"

namespace ingot::cuda {

struct Speeds {
  static constexpr double kLaunchMicroseconds = 2.5;
  static constexpr double kCycles = 1700;
  /// From L2 to one multiprocessor.
  static constexpr double kFetchedBytes = 50e3;

  double memory_bytes;
  double mma_flops;   ///< Of one multiprocessor, with mma.sync on 16-bit operands.
  double fp32_flops;  ///< Of one multiprocessor, without tensor cores.

  /// Of one multiprocessor, on the operands of a task's anchor.
  double flops(const Task& task) const {
    if (is_quantised(task.operand_type)) return 2 * mma_flops;
    return task.operand_type != DType::f32 ? mma_flops : task.tf32 ? mma_flops / 2 : fp32_flops;
  }
};

inline bool is_plain_float(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32; }
inline bool has_tensor_cores(DType dtype) { return is_plain_float(dtype) || is_quantised(dtype); }

inline Speeds speeds_of(const Target& target) {
  const double processors = target.processors;
  if (target.architecture == 80) return {15e3 * processors, 2.3e6, 0.15e6};
  if (target.architecture >= 90 && target.architecture < 110) return {22e3 * processors, 3.4e6, 0.3e6};
  return {9e3 * processors, 1e6, 0.3e6};
}

}  // namespace ingot::cuda
