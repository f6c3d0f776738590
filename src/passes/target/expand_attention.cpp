#include "passes/match.h"
#include "passes/target/target.h"

namespace ingot {
namespace passes {
namespace {

Value spell_out(Value attention) {
  Builder& builder = *attention.builder;
  const op::Attention& op = *attention.as<op::Attention>();
  const Value q = attention.input(0), k = attention.input(1), v = attention.input(2);
  // Types are given and not inferred, because dimensions that are only required to be equal would broadcast.
  const auto add = [&](Op kind, const std::vector<Value>& inputs, DType dtype, Shape shape) {
    return builder.add(std::move(kind), inputs, {{dtype, std::move(shape)}})[0];
  };

  // The heads of one group share their keys and values, so their queries are the rows of one product.
  const Expr batch = q.dim(0), groups = k.dim(1), rows = q.dim(1) / groups * q.dim(2), keys = k.dim(2);
  const Value products =
      add(op::MatMul{},
          {reshaped(q, {batch, groups, rows, q.dim(3)}), transposed(reshaped(k, {batch, groups, keys, q.dim(3)}))},
          q.dtype(), {batch, groups, rows, keys});
  const DType wide = compute_type(q.dtype());
  Value scores = builder.cast(reshaped(products, {batch, q.dim(1), q.dim(2), keys}), wide);
  if (op.scale != 1) scores = scores * op.scale;
  if (attention.node().inputs.size() > 3) {
    const Value bias = builder.cast(attention.input(3), wide);
    const Value masks = builder.map(Fn::less_equal, {bias, builder.scalar(wide, op::Attention::kMasking)});
    scores = builder.map(Fn::select, {masks, bias, scores + bias});
  }

  Value weights = builder.softmax(scores, {.axis = 3});
  if (op.zero_empty_rows) {
    weights = builder.map(Fn::select, {builder.map(Fn::equal, {weights, weights}), weights, builder.scalar(wide, 0)});
  }
  weights = reshaped(builder.cast(weights, q.dtype()), products.shape());
  const Value values = reshaped(v, {batch, groups, keys, v.dim(3)});
  return reshaped(add(op::MatMul{}, {weights, values}, q.dtype(), {batch, groups, rows, v.dim(3)}), attention.shape());
}

}  // namespace
}  // namespace passes

Graph expand_attention(Graph graph, const std::function<bool(const Graph&, const Node&)>& keep) {
  const auto rule = [&](Value value, const passes::Sweep& /*sweep*/) -> passes::Replacement {
    if (!value.as<op::Attention>() || keep(value.builder->graph(), value.node())) return std::nullopt;
    return passes::spell_out(value);
  };
  return passes::at_every_level(
      std::move(graph), [&](Graph level) { return passes::sweep_for<op::Attention>(std::move(level), {rule}); });
}

}  // namespace ingot
