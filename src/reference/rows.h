#pragma once

#include "reference/evaluate.h"

namespace ingot::reference {

/// Fills `result` a row at a time if `op` is a view, a Concat or plain FP32 arithmetic, and says whether it did.
/// Folding a model's weights needs nothing else, and they are too large for the interpreter.
bool evaluate_by_rows(const Op& op, std::span<const Tensor> inputs, const Tensor& result, const Bindings& symbols);

}  // namespace ingot::reference
