#pragma once

#include "ir/graph.h"

namespace ingot::cuda {

/// Whether kAttention takes operands of this type, with heads of these sizes in q and in v.
inline bool attention_fits(DType dtype, const Expr& depth, const Expr& value_depth) {
  const auto fits = [](const Expr& size) { return size.constant() > 0 && size.constant() <= 256; };
  return (dtype == DType::f16 || dtype == DType::bf16) && fits(depth) && fits(value_depth);
}

}  // namespace ingot::cuda
