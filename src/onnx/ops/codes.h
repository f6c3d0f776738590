// Tensors of integer codes, as ONNX Runtime's dynamic quantisation makes and multiplies them.
#pragma once

#include "onnx/rule/node_context.h"

namespace ingot::importer {

/// The scale and the zero point are one number, or for the right side of a product one for each column.
struct Codes {
  Value values, scale;
  std::optional<Value> zero;
};

/// ONNX's DynamicQuantizeLinear.
Codes quantise_dynamically(Value x);
/// The product of what they stand for, summed exactly.
Value scaled_product(const Codes& a, const Codes& b);

}  // namespace ingot::importer
