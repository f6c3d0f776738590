#include "ir/kept_result.h"

namespace ingot {

Operand thinned(Operand operand, const Ints& steps) {
  for (std::size_t axis = 0; axis < steps.size(); ++axis) {
    operand.shape[axis] = ceil_div(operand.shape[axis], steps[axis]);
    operand.strides[axis] = operand.strides[axis] * steps[axis];
  }
  return operand;
}

Ints kept_steps(const Task& pair) {
  const Shape &whole = pair.parts[0].outputs[0].strides, &kept = pair.outputs.back().strides;
  // One stride is a multiple of the other, so any of their terms gives the factor.
  const auto leading = [](const Expr& stride) {
    return stride.constant() ? stride.offset() : stride.terms()[0].coefficient;
  };
  Ints steps;
  for (std::size_t axis = 0; axis < whole.size(); ++axis)
    steps.push_back(kept[axis] == whole[axis] ? 1 : leading(kept[axis]) / leading(whole[axis]));
  return steps;
}

}  // namespace ingot
