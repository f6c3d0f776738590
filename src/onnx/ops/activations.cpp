#include "onnx/ops/activations.h"

#include "onnx/rule/common.h"

namespace ingot::importer {

Value relu(Value x) { return call(Fn::max, x, like(x, 0)); }

Value leaky_relu(Value x, Value slope) { return where(is_negative(x), x * slope, x); }

Value thresholded_relu(Value x, double threshold) {
  return where(call(Fn::less, like(x, threshold), x), x, like(x, 0));
}

Value hard_sigmoid(Value x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }

Value elu(Value x, double alpha) { return where(is_negative(x), call(Fn::expm1, x) * alpha, x); }

Value softsign(Value x) { return x / (call(Fn::abs, x) + 1); }

namespace {

template <Value (*function)(NodeContext&, Value)>
Items of_input(NodeContext& n) {
  return {function(n, n.input(0))};
}

template <Value (*function)(Value)>
Items of_input(NodeContext& n) {
  return {function(n.input(0))};
}

Value leaky_relu_node(NodeContext& n, Value x) { return leaky_relu(x, like(x, n.real("alpha", 0.01F))); }

Value prelu(NodeContext& n, Value x) { return leaky_relu(x, n.input(1)); }

Value thresholded_relu_node(NodeContext& n, Value x) { return thresholded_relu(x, n.real("alpha", 1)); }

Value hard_sigmoid_node(NodeContext& n, Value x) { return hard_sigmoid(x, n.real("alpha", 0.2F), n.real("beta", 0.5)); }

Value hard_swish(Value x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }

Value elu_node(NodeContext& n, Value x) { return elu(x, n.real("alpha", 1)); }

Value selu(NodeContext& n, Value x) {
  return elu(x, n.real("alpha", 1.67326319217681884765625)) * n.real("gamma", 1.05070102214813232421875);
}

Value celu(NodeContext& n, Value x) {
  const double alpha = n.real("alpha", 1);
  return where(is_negative(x), call(Fn::expm1, x / alpha) * alpha, x);
}

Value mish(Value x) { return x * call(Fn::tanh, softplus(x)); }

Value swish(NodeContext& n, Value x) {
  const double alpha = n.real("alpha", 1);
  return x * call(Fn::sigmoid, alpha == 1 ? x : x * alpha);
}

Value gelu(NodeContext& n, Value x) {
  return call(n.choice("approximate", {"none", "tanh"}) == "tanh" ? Fn::gelu_tanh : Fn::gelu, x);
}

Value shrink(NodeContext& n, Value x) {
  const double bias = n.real("bias", 0), threshold = n.real("lambd", 0.5);
  const Value real = is_float(x.dtype()) ? x : cast(x, DType::f64);
  const Value shrunk = where(is_negative(real), real + bias, real - bias);
  return cast(where(call(Fn::less, like(real, threshold), call(Fn::abs, real)), shrunk, like(real, 0)), x.dtype());
}

/// Before opset 13, these operators take the axis and all later ones as one.
Value over_axis(NodeContext& n, Value x, const std::function<Value(Value, int)>& function) {
  const int axis = n.axis(n.opset() < 13 ? 1 : -1, x.rank());
  if (n.opset() >= 13) return function(x, axis);
  const Value rows = n.b.reshape(x, joined(part(x.shape(), 0, axis), {product(part(x.shape(), axis))}));
  return n.b.reshape(function(rows, axis), x.shape());
}

template <bool log>
Value softmax(NodeContext& n, Value x) {
  return over_axis(n, x, [&](Value rows, int axis) { return n.b.softmax(rows, {axis, log}); });
}

Value hardmax(NodeContext& n, Value x) {
  return over_axis(n, x, [&](Value rows, int axis) {
    const Value positions = along(iota(n.b, rows.dim(axis)), axis, rows.rank());
    return cast(call(Fn::equal, positions, arg_extreme(rows, axis, Reduction::max)), x.dtype());
  });
}

}  // namespace

Operators activation_operators() {
  return {
      {"Celu", of_input<celu>},
      {"Elu", of_input<elu_node>},
      {"Gelu", of_input<gelu>},
      {"HardSigmoid", of_input<hard_sigmoid_node>},
      {"HardSwish", of_input<hard_swish>},
      {"Hardmax", of_input<hardmax>},
      {"LeakyRelu", of_input<leaky_relu_node>},
      {"LogSoftmax", of_input<softmax<true>>},
      {"Mish", of_input<mish>},
      {"PRelu", of_input<prelu>},
      {"Relu", of_input<relu>},
      {"Selu", of_input<selu>},
      {"Shrink", of_input<shrink>},
      {"Softmax", of_input<softmax<false>>},
      {"Softplus", of_input<softplus<Value>>},
      {"Softsign", of_input<softsign>},
      {"Swish", of_input<swish>},
      {"ThresholdedRelu", of_input<thresholded_relu_node>},
  };
}

}  // namespace ingot::importer
