#include "plan/variant.h"

namespace ingot {

Expr problem_size(const Task& task) {
  Expr size = 0;
  for (const auto* operands : {&task.inputs, &task.outputs}) {
    for (const Operand& operand : *operands) {
      if (!operand.constant) size = size + product(operand.shape);
    }
  }
  return size;
}

std::size_t way_to_run(const Routine& routine, double size) {
  for (std::size_t i = 0; i < routine.variants.size(); ++i) {
    if (routine.variants[i].least <= size && size <= routine.variants[i].most) return i + 1;
  }
  return 0;
}

}  // namespace ingot
