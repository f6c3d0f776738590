// Products whose activations are quantised when the model runs.
#include "onnx/ops/codes.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Items dynamic_matmul(NodeContext& n) {
  return {
      plus_optional(n, scaled_product(quantise_dynamically(n.input(0)), {n.input(1), n.input(2), n.optional(3)}), 4)};
}

Items matmul_to_float(NodeContext& n) {
  return {plus_optional(
      n, scaled_product({n.input(0), n.input(2), n.optional(4)}, {n.input(1), n.input(3), n.optional(5)}), 6)};
}

}  // namespace

Operators dynamic_quantisation_operators() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
  };
}

}  // namespace ingot::importer
