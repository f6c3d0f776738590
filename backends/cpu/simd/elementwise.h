// Vectorised loops over FP32 arrays, for the best instruction set of this CPU.
#pragma once

#include <cstdint>
#include <string>

#include "cpu/simd/primitive.h"
#include "ir/nest.h"

namespace ingot::cpu {

struct ElementwiseKernels {
  /// These three give null where there is no vectorised loop.
  Primitive (*function)(Fn fn);
  Primitive (*conversion)(DType from, DType to);
  Fold (*fold)(Reduction reduction);
  /// From f32 to the nearest i8 or u8, held in an i32.
  Primitive (*saturation)(DType to);
  /// Replaces each score s by exp(scale * s + bias - max) and returns their sum, which is zero if the maximum is minus
  /// infinity. `bias` may be null, and `bias_stride` is 0 or 1.
  float (*softmax_terms)(float* scores, std::int64_t count, float scale, const float* bias, std::int64_t bias_stride);
};

const ElementwiseKernels& elementwise_kernels();

/// Such as "AVX2".
std::string instruction_set();

}  // namespace ingot::cpu
