// What the files of kernel cases share.
#pragma once

#include "support/kernel_cases.h"

namespace ingot::test {

inline Expr batch() { return Expr::symbol(0, {1, 8}); }
inline Expr length() { return Expr::symbol(1, {1, 512}); }

inline Value input(Builder& b, DType dtype, Shape shape) {
  return b.input("input" + std::to_string(b.graph().inputs.size()), {dtype, std::move(shape)});
}

/// Tests supply their own data, so these need only differ enough not to be folded.
inline Value weights(Builder& b, DType dtype, const Extents& shape) {
  const Tensor tensor(DType::f32, shape);
  std::size_t counter = b.graph().nodes.size();
  for (float& value : tensor.values<float>()) value = static_cast<float>(++counter % 13) / 16 - 0.4F;
  return b.constant(tensor.to(dtype));
}

std::vector<KernelCase> decoder_cases();
std::vector<KernelCase> padded_cases();

}  // namespace ingot::test
