#include "cuda/hopper/workload.h"

#include <algorithm>

namespace ingot::cuda {

Workload workload_of(const Task& task, const Product& product, const Bindings& typical) {
  constexpr double kMostPerElement = 14;  // Longer epilogues mostly work something out once for each row.
  const Task& own = task.is_pair() ? task.parts[0] : task;
  double instructions = 0;
  bool reads = false;
  for (const Instruction& instruction : own.nest.code) {
    reads |= instruction.opcode == Opcode::load && own.inputs[instruction.slot].shape == extents_of(own.nest.axes);
    if (instruction.opcode == Opcode::constant) continue;
    instructions += instruction.opcode == Opcode::apply && traits(instruction.fn).is_costly ? 8 : 1;
  }
  constexpr double kSpellingOfSaturation = 5;
  if (is_quantised(own.outputs[0].dtype)) instructions = std::max(instructions - kSpellingOfSaturation, 1.0);
  instructions = std::min(instructions, kMostPerElement);
  return {std::max<std::int64_t>((product.images * product.height * product.width).evaluate(typical), 1),
          product.columns,
          steps_of(product),
          row_bytes_for(product),
          cost_of(task, typical).bytes,
          instructions,
          reads,
          product.run(64) > 8};
}

double memory_microseconds(double bytes) {
  constexpr double kCachedBytes = 25e6;
  return bytes / (bytes < kCachedBytes ? 5.3e6 : 3.2e6);
}

}  // namespace ingot::cuda
