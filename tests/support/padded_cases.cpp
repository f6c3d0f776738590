// Encoders whose padding is skipped: products and nests with spare rows, and packed attention.
#include "support/case_parts.h"
#include "support/encoders.h"

namespace ingot::test {

std::vector<KernelCase> padded_cases() {
  constexpr DType kF32 = DType::f32;
  const auto mean = Encoder::weighted_mean;
  std::vector<KernelCase> all{
      {"padded_classifier", kF32, Encoder{batch(), length(), 2, 64}, false, Precision::fp16},
      {"padded_many_rows", kF32, Encoder{256 * batch(), 24, 1, 64, 1, Encoder().bias, mean}, false, Precision::fp16},
      {"padded_fixed_length", DType::bf16, Encoder{batch(), 256, 1, 96, 1, Encoder().bias, mean}},
      {"padded_tf32", kF32, Encoder{batch(), length(), 1, 32}, true},
      {"padded_int8",
       kF32,
       Encoder{.batch = batch(), .length = length(), .depth = 32, .rounds_scores = true},
       false,
       Precision::fp16,
       {},
       DType::i8},
  };
  all.push_back({.name = "padded_sparse",
                 .dtype = kF32,
                 .build = Encoder{256 * batch(), 24, 2, 64, 1, Encoder().bias, mean},
                 .precision = Precision::fp16,
                 .is_sparse = true});
  for (KernelCase& one : all) one.skips_padding = true;
  return all;
}

}  // namespace ingot::test
