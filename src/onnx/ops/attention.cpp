// Attention and rotary embeddings.
#include <array>
#include <cmath>

#include "onnx/ops/heads.h"
#include "onnx/rule/common.h"

namespace ingot::importer {

Value split_heads(Value x, const Expr& heads) {
  if (x.rank() != 3) invalid("expected [batch, tokens, features], not {}", text(x.shape()));
  return move_axis(x.builder->reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), 2, 1);
}

Value merge_heads(Value x) { return x.builder->reshape(move_axis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)}); }

Value after_past(NodeContext& n, int past, Value x) { return n.has(past) ? n.b.concat({n.input(past), x}, 2) : x; }

void ScoreBias::add(Value bias) {
  if (bias.rank() > 4) invalid("a mask of shape {} has too many axes", text(bias.shape()));
  bias = bias.builder->reshape(bias, joined(Shape(4 - bias.rank(), 1), bias.shape()));
  sum_ = sum_ ? widen(*sum_) + cast(bias, compute_type(sum_->dtype())) : bias;
}

void ScoreBias::allow(Value allowed, double penalty) {
  Builder& b = *allowed.builder;
  add(where(cast(allowed, DType::boolean), b.scalar(DType::f32, 0), b.scalar(DType::f32, penalty)));
}

void ScoreBias::make_causal(Value q, Value k, Value offset) {
  Builder& b = *q.builder;
  allow(call(Fn::less_equal, iota(b, k.dim(2)), along(iota(b, q.dim(2)), 0, 2) + offset), -kInfinity);
}

namespace {

/// The queries, and the factor for their scores. If that depends on a dynamic size, the queries take it instead.
std::pair<Value, double> scaled_queries(NodeContext& n, Value q) {
  if (const double scale = n.real("scale", 0); scale != 0) return {q, scale};
  if (const auto size = q.dim(3).constant()) return {q, 1 / std::sqrt(static_cast<double>(*size))};
  return {q / call(Fn::sqrt, to_value(n.b, q.dim(3), q.dtype())), 1};
}

/// [batch, heads, tokens, n] times [batch, groups, n, m], where the heads of a group share its matrix.
Value grouped_product(Value x, Value shared) {
  Builder& b = *x.builder;
  const Value rows = b.reshape(x, {x.dim(0), shared.dim(1), x.dim(1) / shared.dim(1) * x.dim(2), x.dim(3)});
  return b.reshape(b.matmul(rows, shared), with(x.shape(), 3, shared.dim(3)));
}

}  // namespace

Value is_hidden(Value score) { return call(Fn::equal, score, like(score, -kInfinity)); }

void ScoreBias::add_sink(Value scores, const Expr& keys) {
  Builder& b = *scores.builder;
  const Shape shape = with(sum_->shape(), 1, scores.dim(0));
  const Value sinks = b.broadcast(along(cast(scores, sum_->dtype()), 1, 4), with(shape, 3, 1));
  sum_ = b.concat({b.broadcast(*sum_, with(shape, 3, keys)), sinks}, 3);
}

ScoreBias::Stages ScoreBias::attend_in_stages(NodeContext& n, Value q, Value k, Value v) const {
  const auto [queries, scale] = scaled_queries(n, q);
  const double cap = n.real("softcap", 0);
  const Value scores = widen(grouped_product(queries * scale, transposed(k)));
  const Value capped = cap > 0 ? call(Fn::tanh, scores / cap) * cap : scores, biased = added_to(capped);
  const Value sees_nothing = is_hidden(n.b.reduce(biased, {Reduction::max, {3}}));
  const Value shares = where(sees_nothing, like(biased, 0), n.b.softmax(biased, {3}));
  return {scores, capped, biased, shares, grouped_product(cast(shares, v.dtype()), v)};
}

Value ScoreBias::added_to(Value scores) const {
  if (!sum_) return scores;
  const Value bias = scores.builder->broadcast(cast(*sum_, scores.dtype()), scores.shape());
  return where(is_hidden(bias), bias, scores + bias);
}

Value ScoreBias::attend(NodeContext& n, Value q, Value k, Value v) const {
  const auto [queries, scale] = scaled_queries(n, q);
  std::optional<Value> bias = sum_;
  if (bias) {
    Shape shape = with(q.shape(), 3, k.dim(2));
    for (int axis = 0; axis < 4; ++axis) {
      if (bias->dim(axis) == 1) shape[axis] = 1;
    }
    bias = n.b.broadcast(*bias, shape);
  }
  return n.b.attention(queries, k, v, bias, {scale, bias.has_value()});
}

Value rotate(Value x, Value cosines, Value sines, bool interleaved) {
  Builder& b = *x.builder;
  const Expr pairs = cosines.dim(-1);
  b.require(less_equal(2 * pairs, x.dim(3)), "more features are rotated than a head has");
  cosines = b.broadcast(cosines, {x.dim(0), x.dim(2), pairs});
  sines = b.broadcast(sines, cosines.shape());
  return b.generate(x.shape(), [&](CustomBuilder& nest, const Coords& at) {
    const Expr rotated = less(at[3], 2 * pairs);
    const Expr pair = interleaved ? at[3] / 2 : at[3] % pairs, second = interleaved ? at[3] % 2 : at[3] / pairs;
    const Expr partner = interleaved ? 2 * pair + 1 - second : (at[3] + pairs) % (2 * pairs);
    const Scalar own = nest.read(x, at), other = nest.read(x, with(at, 3, partner), rotated);
    const auto angle = [&](Value table) { return cast(nest.read(table, {at[0], at[2], pair}, rotated), own.dtype); };
    return select(rotated, own * angle(cosines) + select(equal(second, 0), -other, other) * angle(sines), own);
  });
}

namespace {

Items attention(NodeContext& n) {
  n.ignore({"qk_matmul_output_mode", "softmax_precision", "q_num_heads", "kv_num_heads"});
  const bool merged = n.input(0, 3, 4).rank() == 3;
  const auto heads = [&](int input, std::string_view count) {
    return merged ? split_heads(n.input(input), n.positive(count)) : n.input(input, 4, 4);
  };
  const Value q = heads(0, "q_num_heads"), new_keys = heads(1, "kv_num_heads");
  const Value k = after_past(n, 4, new_keys), v = after_past(n, 5, heads(2, "kv_num_heads"));
  ScoreBias bias;
  if (n.has(3)) {
    Value mask = n.input(3, 1, 4);
    const bool boolean = mask.dtype() == DType::boolean;
    if (n.opset() >= 24) {  // A short mask hides the keys that it does not reach.
      const Coords none(mask.rank(), 0), after = with(none, mask.rank() - 1, k.dim(2) - mask.dim(-1));
      if (mask.dim(-1) != 1) mask = n.b.pad(mask, like(mask, boolean ? 0 : -kInfinity), none, after);
    }
    boolean ? bias.allow(mask, -kInfinity) : bias.add(is_float(mask.dtype()) ? mask : cast(mask, DType::f32));
  }
  if (n.flag("is_causal")) {  // In a cache that is kept outside the node, the queries are the last of the valid keys.
    const bool is_outside = n.has(6) && !n.has(4);
    bias.make_causal(
        q, k,
        is_outside ? along(n.input(6), 0, 4) - to_value(n.b, q.dim(2)) : to_value(n.b, k.dim(2) - new_keys.dim(2)));
  }
  if (n.has(6)) bias.allow(call(Fn::less, iota(n.b, k.dim(2)), along(n.input(6), 0, 4)), -kInfinity);
  const auto as_given = [&](Value y) { return merged ? merge_heads(y) : y; };
  if (n.real("softcap", 0) == 0 && !n.wants(3)) return {as_given(bias.attend(n, q, k, v)), k, v};
  const auto [scores, capped, biased, shares, y] = bias.attend_in_stages(n, q, k, v);
  const std::array stages{scores, capped, biased, shares};
  const std::int64_t stage = n.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) invalid("qk_matmul_output_mode must be from 0 to 3, not {}", stage);
  return {as_given(y), k, v, cast(stages[stage], q.dtype())};
}

Items rotary_embedding(NodeContext& n) {
  const bool merged = n.input(0, 3, 4).rank() == 3;
  n.ignore({"num_heads"});
  const Value x = merged ? split_heads(n.input(0), n.positive("num_heads")) : n.input(0);
  const std::int64_t width = n.integer("rotary_embedding_dim", 0);
  const auto angles = [&](int input) {
    const Value table = n.has(3) ? n.b.gather(n.input(input, 2, 2), n.input(3, 2, 2), 0) : n.input(input, 3, 3);
    return n.b.slice(table, 2, 0, (width == 0 ? x.dim(3) : width) / 2);
  };
  const Value y = rotate(x, angles(1), angles(2), n.flag("interleaved"));
  return {merged ? merge_heads(y) : y};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention, "Fused unless it has a soft cap or its scores are an output."},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace ingot::importer
