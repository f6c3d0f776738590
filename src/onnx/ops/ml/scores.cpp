#include "onnx/ops/ml/scores.h"

#include <numbers>

#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// By Winitzki's approximation of the inverse of erf, which is what ONNX Runtime uses.
Value probit(Value share) {
  constexpr double kA = 0.147;
  const Value x = share * 2 - 1, log = call(Fn::log, (-x + 1) * (x + 1));
  const Value half = log / 2 + 2 / (std::numbers::pi * kA);
  const Value size = call(Fn::sqrt, (call(Fn::sqrt, half * half - log / kA) - half) * 2);
  return where(is_negative(x), -size, size);
}

}  // namespace

Value samples_of(NodeContext& n, DType dtype) {
  const Value x = cast(n.input(0, 1, 2), dtype);
  return x.rank() == 1 ? n.b.reshape(x, {1, x.dim(0)}) : x;
}

Value matrix_of(NodeContext& n, std::string_view attribute, std::int64_t rows) {
  const Value numbers = list_constant(n.b, n.numbers(attribute));
  return n.b.reshape(numbers, {rows, numbers.dim(0) / rows});
}

Transform transform_of(NodeContext& n) {
  const std::initializer_list<std::string_view> names{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  return static_cast<Transform>(std::ranges::find(names, n.choice("post_transform", names)) - names.begin());
}

Value transformed(Value scores, Transform transform) {
  if (transform == Transform::none) return scores;
  if (transform == Transform::logistic) return call(Fn::sigmoid, scores);
  if (transform == Transform::probit) return probit(scores);
  if (transform == Transform::softmax_of_nonzero) {
    scores = where(call(Fn::less, like(scores, 1e-7), call(Fn::abs, scores)), scores, like(scores, -kInfinity));
  }
  return scores.builder->softmax(scores, {1});
}

Value labels_of(NodeContext& n, std::string_view attribute) {
  if (!n.has(attribute)) unsupported("its labels are strings: train it on integer labels");
  return list_constant(n.b, n.get<Ints>(attribute));
}

Value best_label(Value labels, Value scores) {
  return labels.builder->gather(labels, flatten(arg_extreme(scores, 1, Reduction::max)), 0);
}

}  // namespace ingot::importer
