// Quantised operators, exactly as ONNX defines them.
#include "onnx/ops/codes.h"
#include "onnx/ops/products.h"
#include "onnx/rule/common.h"
#include "onnx/rule/element_types.h"

namespace ingot::importer {
namespace {

/// Spreads a scale or zero point, which is one for the tensor, for each index of an axis, or for each block of it.
class Granularity {
 public:
  explicit Granularity(NodeContext& n)
      : x_(n.input(0)), axis_(n.integer("axis", 1)), block_(n.integer("block_size", 0)) {}

  Value operator()(Value parameter) const {
    Builder& b = *x_.builder;
    if (product(parameter.shape()) == 1) return b.reshape(parameter, {});
    const int axis = checked_axis(axis_, x_.rank());
    if (block_ <= 0) return along(parameter, axis, x_.rank());
    const Value blocks = b.reshape(parameter, with(x_.shape(), axis, ceil_div(x_.dim(axis), block_)));
    return b.generate(x_.shape(), [&](CustomBuilder& nest, const Coords& at) {
      return nest.read(blocks, with(at, axis, at[axis] / block_));
    });
  }

 private:
  Value x_;
  std::int64_t axis_, block_;
};

/// `steps` is the value divided by its scale.
Value quantise(Value steps, std::optional<Value> zero, DType dtype, bool saturate = true) {
  steps = widen(steps);
  if (is_integer(dtype)) steps = call(Fn::round, steps);
  if (zero) steps = steps + cast(*zero, steps.dtype());
  if (is_quantised(dtype) && steps.dtype() == DType::f32 && (saturate || is_integer(dtype)))
    return steps.builder->saturate(steps, dtype);
  const auto [lowest, highest] = bounds_of(dtype);
  return cast(saturate || is_integer(dtype) ? clamp(steps, lowest, highest) : steps, dtype);
}

Items quantize_linear(NodeContext& n) {
  const Granularity spread(n);
  const Value scale = spread(n.input(1));
  const DType precision =
      n.dtype("precision", size_of(scale.dtype()) > 1 && is_float(scale.dtype()) ? scale.dtype() : DType::f32);
  const DType working = compute_type(precision),
              dtype = n.dtype("output_dtype", n.has(2) ? n.input(2).dtype() : DType::u8);
  const auto rounded = [&](Value x) { return cast(cast(x, precision), working); };
  const std::optional<Value> zero = n.has(2) ? std::optional(spread(n.input(2))) : std::nullopt;
  return {quantise(rounded(rounded(n.input(0)) / rounded(scale)), zero, dtype, n.flag("saturate", true))};
}

Items dequantize_linear(NodeContext& n) {
  const Granularity spread(n);
  const auto exact = [](Value x) { return size_of(x.dtype()) == 1 ? cast(x, DType::f32) : widen(x); };
  Value steps = exact(n.input(0));
  if (n.has(2)) steps = steps - exact(spread(n.input(2)));
  const Value y = cast(steps, DType::f32) * cast(spread(n.input(1)), DType::f32);
  return {cast(y, n.dtype("output_dtype", n.input(1).dtype()))};
}

Items dynamic_quantize_linear(NodeContext& n) {
  const auto [values, scale, zero] = quantise_dynamically(n.input(0));
  return {values, scale, *zero};
}

/// A parameter that is one number, or a vector along the axis `from_end` places from the end (1 is the last).
Value parameter(NodeContext& n, int input, int from_end) {
  const Value values = n.input(input);
  if (values.rank() > 1) return values;
  return product(values.shape()) == 1 ? n.scalar(input) : along(values, 0, from_end);
}

/// An operand less its zero point, in the type that its products are summed in.
Value centred(NodeContext& n, int input, int zero, int from_end) {
  const Value x = widen(n.input(input));
  return n.has(zero) ? x - widen(parameter(n, zero, from_end)) : x;
}

Value requantise(NodeContext& n, Value sums, Value left_scale, Value right_scale) {
  const Value factor = widen(left_scale) * widen(right_scale) / widen(n.scalar(6));
  return quantise(cast(sums, DType::f32) * factor, n.scalar(7), n.input(7).dtype());
}

Items matmul_integer(NodeContext& n) { return {matrix_product(centred(n, 0, 2, 2), centred(n, 1, 3, 1))}; }

Items qlinear_matmul(NodeContext& n) {
  const Value sums = matrix_product(centred(n, 0, 2, 2), centred(n, 3, 5, 1));
  return {requantise(n, sums, parameter(n, 1, 2), parameter(n, 4, 1))};
}

Items conv_integer(NodeContext& n) {
  return {convolve(n, centred(n, 0, 2, 1), centred(n, 1, 3, n.input(1, 3, kMaxRank).rank()))};
}

Items qlinear_conv(NodeContext& n) {
  const int rank = n.input(3, 3, kMaxRank).rank();
  Value sums = convolve(n, centred(n, 0, 2, 1), centred(n, 3, 5, rank));
  if (n.has(8)) sums = sums + along(n.input(8), 1, rank);
  return {requantise(n, sums, n.scalar(1), parameter(n, 4, rank - 1))};
}

// ---- What ONNX Runtime's quantiser writes: a plain operator between dequantising and quantising.

/// Input `first`, with the scale and zero point that follow it.
Value dequantised(NodeContext& n, int first, int from_end = 1) {
  const Value codes = cast(n.input(first), DType::f32);
  const Value steps = n.has(first + 2) ? codes - cast(parameter(n, first + 2, from_end), DType::f32) : codes;
  return steps * parameter(n, first + 1, from_end);
}

/// The result's scale and zero point start at input `scale`.
Items as_plain(NodeContext& n, std::string_view name, Items inputs, int scale, DType dtype) {
  const Value step = n.scalar(scale);
  const std::optional<Value> zero = n.has(scale + 1) ? std::optional(n.scalar(scale + 1)) : std::nullopt;
  return {quantise(as_tensor(go_on_as(n, name, std::move(inputs))[0]) / step, zero, dtype)};
}

Items unary(NodeContext& n, std::string_view name) {
  return as_plain(n, name, {dequantised(n, 0)}, 3, n.input(0).dtype());
}

/// For a rule that takes the channels of input 0 first, on a node that may have them last.
Items in_either_layout(NodeContext& n, Rule rule) {
  if (!n.flag("channels_last")) return rule(n);
  Items inputs{channels_first(n.input(0, 3, kMaxRank))};
  for (int input = 1; input < n.input_count(); ++input) inputs.push_back(n.item(input));
  n.replace_inputs(std::move(inputs));
  return {channels_last(as_tensor(rule(n)[0]))};
}

template <bool is_global>
Items qlinear_pool(NodeContext& n) {
  return in_either_layout(
      n, [](NodeContext& first) { return unary(first, is_global ? "GlobalAveragePool" : "AveragePool"); });
}

Items binary(NodeContext& n, std::string_view name) {
  return as_plain(n, name, {dequantised(n, 0), dequantised(n, 3)}, 6, n.input(0).dtype());
}

Items qlinear_concat(NodeContext& n) {
  Items parts;
  for (int first = 2; first < n.input_count(); first += 3) parts.emplace_back(dequantised(n, first));
  return as_plain(n, "Concat", std::move(parts), 0, n.input(2).dtype());
}

Items qlinear_where(NodeContext& n) {
  return as_plain(n, "Where", {n.input(0), dequantised(n, 1), dequantised(n, 4)}, 7, n.input(1).dtype());
}

Items qlinear_softmax(NodeContext& n) {
  constexpr int kFirstWithOneAxis = 13;
  const Value x = dequantised(n, 0);
  const int axis = n.axis(-1, x.rank());
  const Shape rows = joined(part(x.shape(), 0, axis), {product(part(x.shape(), axis))});
  const Value y = n.b.softmax(n.integer("opset", 0) < kFirstWithOneAxis ? n.b.reshape(x, rows) : x, {axis});
  return {quantise(n.b.reshape(y, x.shape()) / n.scalar(3), n.scalar(4), n.input(0).dtype())};
}

Items qgemm(NodeContext& n) {
  const bool flips_b = n.flag("transB");
  const Value a = dequantised(n, 0), b = dequantised(n, 3, flips_b ? 2 : 1);
  Value y = n.b.matmul(n.flag("transA") ? transposed(a) : a, flips_b ? transposed(b) : b);
  if (n.has(6)) y = y + cast(n.input(6), DType::f32) * (n.scalar(1) * parameter(n, 4, 1));
  y = y * n.real("alpha", 1);
  return {n.has(7) ? quantise(y / n.scalar(7), n.scalar(8), n.input(8).dtype()) : y};
}

}  // namespace

Codes quantise_dynamically(Value x) {
  Builder& b = *x.builder;
  const auto extreme = [&](Reduction reduction, Fn fn) {
    return call(fn, b.reshape(b.reduce(flatten(x), {reduction, {0}}), {}), like(x, 0));
  };
  const Value lowest = extreme(Reduction::min, Fn::min), span = extreme(Reduction::max, Fn::max) - lowest;
  const Value scale = where(call(Fn::equal, span, like(x, 0)), like(x, 1), span / 255);
  const Value zero = quantise(-lowest / scale, std::nullopt, DType::u8);
  return {quantise(x / scale, zero, DType::u8), scale, zero};
}

Value scaled_product(const Codes& a, const Codes& b) {
  const auto plain = [](Value x) { return product(x.shape()) == 1 ? x.builder->reshape(x, {}) : x; };
  const auto steps = [&](const Codes& x) { return x.zero ? widen(x.values) - widen(plain(*x.zero)) : widen(x.values); };
  const Value sums = cast(matrix_product(steps(a), steps(b)), DType::f32);
  return cast(sums * (widen(plain(a.scale)) * widen(plain(b.scale))), b.scale.dtype());
}

Operators quantisation_operators() {
  constexpr std::string_view kGeneral = "Exact, and so on the general kernel, unless a Cast to FP32 follows.";
  return {
      {"ConvInteger", conv_integer, kGeneral},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", matmul_integer, kGeneral},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear},
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"com.microsoft.MatMulInteger16", matmul_integer},
      {"com.microsoft.QGemm", qgemm},
      {"com.microsoft.QLinearAdd", [](NodeContext& n) { return binary(n, "Add"); }},
      {"com.microsoft.QLinearAveragePool", qlinear_pool<false>},
      {"com.microsoft.QLinearConcat", qlinear_concat},
      {"com.microsoft.QLinearConv", [](NodeContext& n) { return in_either_layout(n, qlinear_conv); }},
      {"com.microsoft.QLinearGlobalAveragePool", qlinear_pool<true>},
      {"com.microsoft.QLinearLeakyRelu", [](NodeContext& n) { return unary(n, "LeakyRelu"); }},
      {"com.microsoft.QLinearMul", [](NodeContext& n) { return binary(n, "Mul"); }},
      {"com.microsoft.QLinearSigmoid", [](NodeContext& n) { return unary(n, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", qlinear_softmax},
      {"com.microsoft.QLinearWhere", qlinear_where},
      {"com.microsoft.QuantizeLinear", quantize_linear},
  };
}

}  // namespace ingot::importer
