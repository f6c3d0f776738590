// Where an attention's queries and keys were both rounded to 8 bits, their product need not widen them first.
#include "passes/match.h"
#include "passes/quantise/codes.h"
#include "passes/target/target.h"

namespace ingot {
namespace passes {
namespace {

/// A model in 16 bits keeps its views after the dequantisation.
std::optional<Dequantised> behind_views(Value operand) {
  if (!is<op::Reshape, op::Transpose>(operand.node().op)) return factor_of(operand);
  std::optional<Dequantised> factor = behind_views(operand.input(0));
  if (factor)
    factor->codes =
        operand.builder->add(Op(operand.node().op), {factor->codes}, {{factor->codes.dtype(), operand.shape()}})[0];
  return factor;
}

/// The one positive number that signed codes are multiplied by.
std::optional<double> step_of(const std::optional<Dequantised>& factor) {
  if (!factor || factor->zero || factor->codes.dtype() == DType::u8) return std::nullopt;
  const std::optional<double> step = factor->scale ? uniform(*factor->scale) : 1;
  return step > 0 ? step : std::nullopt;
}

Replacement with_coded_scores(Value value) {
  constexpr std::int64_t kDepthStep = 16;
  const std::optional<Dequantised> q = behind_views(value.input(0)), k = behind_views(value.input(1));
  const std::optional<double> q_step = step_of(q), k_step = step_of(k);
  if (!q || !k || !q_step || !k_step || q->codes.dtype() != k->codes.dtype()) return std::nullopt;
  // Keys from a cache are left to the kernel for few queries.
  if (q->codes.dim(2) != k->codes.dim(2) || q->codes.dim(3) % kDepthStep != 0) return std::nullopt;
  op::Attention attention = *value.as<op::Attention>();
  attention.scale *= *q_step * *k_step;
  std::vector<Value> inputs = inputs_of(value);
  inputs[0] = q->codes;
  inputs[1] = k->codes;
  return value.builder->add(attention, inputs, {value.type()})[0];
}

}  // namespace
}  // namespace passes

Graph score_codes(Graph graph, const std::function<bool(const Graph&, const Node&)>& accept) {
  if (!passes::has_codes(graph)) return graph;
  const auto rule = [&](Value value, const passes::Sweep& /*sweep*/) -> passes::Replacement {
    if (!value.as<op::Attention>() || !accept(value.builder->graph(), value.node())) return std::nullopt;
    return passes::with_coded_scores(value);
  };
  return passes::at_every_level(
      std::move(graph), [&](Graph level) { return passes::sweep_for<op::Attention>(std::move(level), {rule}); });
}

}  // namespace ingot
