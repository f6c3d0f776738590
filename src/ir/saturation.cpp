#include "ir/saturation.h"

#include <bit>

namespace ingot {

Scalar saturate(Scalar x, DType to) {
  NestBuilder& nest = *x.builder;
  const auto [lowest, highest] = quantised_range(to);
  if (is_integer(to)) x = nest.apply(Fn::round, {x});
  x = nest.apply(Fn::max, {x, nest.constant(DType::f32, lowest)});
  return nest.cast(nest.apply(Fn::min, {x, nest.constant(DType::f32, highest)}), to);
}

std::optional<int> saturated_value(const Nest& nest, int index) {
  const DType to = nest.code[index].narrow_to;
  if (nest.code[index].opcode != Opcode::narrow || !is_quantised(to)) return std::nullopt;
  int at = nest.code[index].args[0];
  const auto step_back = [&](Fn fn, std::optional<double> bound = std::nullopt) {
    const Instruction& step = nest.code[at];
    if (step.opcode != Opcode::apply || step.fn != fn || nest.code[step.args[0]].dtype != DType::f32) return false;
    at = step.args[0];
    const Instruction& last = nest.code[step.args.back()];
    return !bound || (last.opcode == Opcode::constant && std::bit_cast<double>(last.bits) == *bound);
  };
  const auto [lowest, highest] = quantised_range(to);
  const bool matches = (is_float(to) || step_back(Fn::cast)) && step_back(Fn::min, highest) &&
                       step_back(Fn::max, lowest) && (is_float(to) || step_back(Fn::round));
  return matches ? std::optional(at) : std::nullopt;
}

}  // namespace ingot
