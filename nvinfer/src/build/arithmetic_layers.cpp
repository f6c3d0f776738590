// Layers that compute element by element, reduce, or multiply matrices.
#include <algorithm>
#include <numeric>

#include "build/writer.h"

namespace ingot::nv {
namespace {

Name activation(Writer& w) {
  using enum ActivationType;
  const Name x = w.in(0);
  const auto scaled = [&](const char* op) {
    return w.op("Mul", {w.op(op, {w.op("Mul", {x, w.number(w.s.beta)})}), w.number(w.s.alpha)});
  };
  const Attribute alpha{"alpha", w.s.alpha};
  // clang-format off
  switch (static_cast<ActivationType>(w.s.operation)) {
    case kRELU: return w.op("Relu", {x});
    case kSIGMOID: return w.op("Sigmoid", {x});
    case kTANH: return w.op("Tanh", {x});
    case kLEAKY_RELU: return w.op("LeakyRelu", {x}, {alpha});
    case kELU: return w.op("Elu", {x}, {alpha});
    case kSELU: return w.op("Selu", {x}, {alpha, {"gamma", w.s.beta}});
    case kSOFTSIGN: return w.op("Softsign", {x});
    case kSOFTPLUS: return scaled("Softplus");
    case kCLIP: return w.op("Clip", {x, w.number(w.s.alpha), w.number(std::max(w.s.alpha, w.s.beta))});
    case kHARD_SIGMOID: return w.op("HardSigmoid", {x}, {alpha, {"beta", w.s.beta}});
    case kSCALED_TANH: return scaled("Tanh");
    case kTHRESHOLDED_RELU: return w.op("ThresholdedRelu", {x}, {alpha});
    case kGELU_ERF: return w.op("Gelu", {x});
    case kGELU_TANH: return w.op("Gelu", {x}, {{"approximate", "tanh"}});
  }
  // clang-format on
  fail("{} is not an ActivationType", w.s.operation);
}

Name unary(Writer& w) {
  return w.op(pick({"Exp",   "Log",  "Sqrt", "Reciprocal", "Abs",   "Neg",   "Sin",   "Cos",   "Tan",
                    "Sinh",  "Cosh", "Asin", "Acos",       "Atan",  "Asinh", "Acosh", "Atanh", "Ceil",
                    "Floor", "Erf",  "Not",  "Sign",       "Round", "IsInf", "IsNaN"},
                   w.s.operation),
              {w.in(0)});
}

Name elementwise(Writer& w) {
  Name a = w.in(0);
  const Name b = w.in_like(1);
  const bool floors = w.s.operation == static_cast<int>(ElementWiseOperation::kFLOOR_DIV);
  const bool is_integer = w.dtype() == DType::i32 || w.dtype() == DType::i64;
  if (floors && is_integer) a = w.op("Sub", {a, w.op("Mod", {a, b})});
  const Name result = w.op(
      pick({"Add", "Mul", "Max", "Min", "Sub", "Div", "Pow", "Div", "And", "Or", "Xor", "Equal", "Greater", "Less"},
           w.s.operation),
      {a, b});
  return floors && !is_integer ? w.op("Floor", {result}) : result;
}

bool is_all(const Weights& weights, float value) {
  const std::span values(static_cast<const float*>(weights.values), weights.values != nullptr ? weights.count : 0);
  return weights.type == DataType::kFLOAT && std::ranges::count(values, value) == weights.count;
}

// (x * scale + shift) ^ power
Name scale(Writer& w) {
  const int axis = w.axis(w.s.axis);
  if (axis < 0 || axis >= w.rank()) fail("the channel axis {} is out of range", w.s.axis);
  Extents shape(w.shape().begin() + axis, w.shape().end());
  if (w.s.operation == static_cast<int>(ScaleMode::kUNIFORM)) shape.clear();
  if (w.s.operation == static_cast<int>(ScaleMode::kCHANNEL)) std::fill(shape.begin() + 1, shape.end(), 1);
  Name x = w.in(0);
  const auto apply = [&](const char* op, const Weights& weights, WeightsRole role) {
    if (weights.count > 0) x = w.op(op, {x, w.cast(w.weights(weights, shape, role), w.dtype())});
  };
  apply("Mul", w.s.kernel, WeightsRole::kSCALE);
  apply("Add", w.s.bias, WeightsRole::kSHIFT);
  // Batch norms are written with powers of 1, which would keep them from folding into their convolutions.
  if (!is_all(w.s.power, 1)) apply("Pow", w.s.power, WeightsRole::kANY);
  return x;
}

// In FP32 whatever its input is, since FP16 holds neither the squares nor a small epsilon.
Name normalization(Writer& w) {
  const auto real = [&](float value) { return w.op("Constant", {}, {{"value_float", value}}); };
  Name x = w.cast(w.in(0), DType::f32);
  Extents axes = w.axes(w.s.axes);
  if (w.s.groups > 1) {
    x = w.op("Reshape", {x, w.ints({0, w.s.groups, -1})});
    axes = {2};
  }
  x = w.op("Sub", {x, w.op("ReduceMean", {x, w.ints(axes)})});
  const Name variance = w.op("ReduceMean", {w.op("Pow", {x, real(2)}), w.ints(axes)});
  x = w.op("Div", {x, w.op("Sqrt", {w.op("Add", {variance, real(w.s.alpha)})})});
  // The scale and bias of a group norm have an entry for each group, or else for each channel.
  const bool by_group = w.s.groups > 1 && w.shape(1).at(1) == w.s.groups;
  const auto restore = [&] { x = w.op("Reshape", {x, w.op("Shape", {w.in(0)})}); };
  const auto operand = [&](int i) {
    const Name values = w.cast(w.in(i), DType::f32);
    return by_group ? w.op("Reshape", {values, w.ints({-1, 1})}) : values;
  };
  if (w.s.groups > 1 && !by_group) restore();
  x = w.op("Add", {w.op("Mul", {x, operand(1)}), operand(2)});
  if (by_group) restore();
  return w.cast(x, w.dtype());
}

// [..., C, H, W] becomes [..., outputs, 1, 1].
Name fully_connected(Writer& w) {
  if (w.rank() - w.batch_axes < 3) fail("its input needs three dimensions");
  const std::int64_t depth = std::accumulate(w.shape().end() - 3, w.shape().end(), std::int64_t{1}, std::multiplies());
  Extents flat(w.rank() - 3, 0);
  flat.push_back(depth);
  const Name kernel = w.has(1) ? w.op("Reshape", {w.in(1), w.ints({w.s.count, depth})})
                               : w.weights(w.s.kernel, {w.s.count, depth}, WeightsRole::kKERNEL);
  Name y = w.op("MatMul", {w.op("Reshape", {w.in(0), w.ints(flat)}), w.op("Transpose", {w.cast(kernel, w.dtype())})});
  if (w.has(2))
    y = w.op("Add", {y, w.op("Reshape", {w.in_like(2), w.ints({w.s.count})})});
  else if (w.s.bias.count > 0)
    y = w.op("Add", {y, w.cast(w.weights(w.s.bias, {w.s.count}, WeightsRole::kBIAS), w.dtype())});
  return w.op("Unsqueeze", {y, w.ints({-2, -1})});
}

Name matrix_multiply(Writer& w) {
  Extents added;
  const auto operand = [&](int input, int operation) {
    Name x = w.in_like(input);
    if (operation == static_cast<int>(MatrixOperation::kVECTOR))
      return w.op("Unsqueeze", {x, w.ints({added.emplace_back(input - 2)})});
    if (operation != static_cast<int>(MatrixOperation::kTRANSPOSE)) return x;
    if (w.rank(input) < 2) fail("input {} is not a matrix", input);
    Extents order(w.rank(input));
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.end()[-1], order.end()[-2]);
    return w.op("Transpose", {x}, {{"perm", order}});
  };
  const Name product = w.op("MatMul", {operand(0, w.s.operation), operand(1, w.s.secondOperation)});
  return added.empty() ? product : w.op("Squeeze", {product, w.ints(added)});
}

Name einsum(Writer& w) {
  Names inputs;
  for (int i = 0; i < std::ssize(w.layer.inputs); ++i) inputs.push_back(w.in_like(i));
  return w.op("Einsum", inputs, {{"equation", w.layer.words}});
}

// Scales of the input's rank that are shorter along just one axis are for blocks of it, whatever the layer's axis.
std::vector<Attribute> granularity(const Writer& w) {
  const Extents &shape = w.shape(0), &scales = w.shape(1);
  Extents shorter;
  for (int axis = 0; axis < w.rank() && w.rank(1) == w.rank(); ++axis) {
    if (scales[axis] != shape[axis]) shorter.push_back(axis);
  }
  const bool is_vector = std::ranges::count(scales, 1) >= w.rank(1) - 1;
  if (is_vector && w.rank(1) != w.rank()) return {{"axis", w.axis(w.s.axis)}};
  if (is_vector) {
    const auto longest = std::ranges::max_element(scales) - scales.begin();
    if (std::ranges::count(shorter, longest) == 0 || scales[longest] == 1) return {{"axis", longest}};
  }
  if (shorter.size() != 1 || scales[shorter[0]] < 1 || shape[shorter[0]] % scales[shorter[0]] != 0)
    fail("its scales are not one for the tensor, one for each channel, or one for each block of an axis");
  return {{"axis", shorter[0]}, {"block_size", shape[shorter[0]] / scales[shorter[0]]}};
}

Name zero_point(Writer& w, DType codes) { return w.has(2) ? w.cast(w.in(2), codes) : ""; }

Name quantize(Writer& w) {
  const std::optional<DataType> asked = w.layer.output_type();
  const DType codes = dtype_of(asked == DataType::kFP8 || asked == DataType::kINT4 ? *asked : w.s.type);
  std::vector<Attribute> attributes = granularity(w);
  attributes.emplace_back("output_dtype", codes);
  return w.op("QuantizeLinear", {w.in(0), w.in_like(1), zero_point(w, codes)}, attributes);
}

Name dequantize(Writer& w) {
  const Name values = w.op("DequantizeLinear", {w.in(0), w.in(1), zero_point(w, w.dtype())}, granularity(w));
  return w.cast(values, dtype_of(w.s.type));
}

}  // namespace

Names write_arithmetic(Writer& w) {
  using enum LayerType;
  // clang-format off
  switch (w.layer.type) {
    case kACTIVATION: return {activation(w)};
    case kUNARY: return {unary(w)};
    case kELEMENTWISE: return {elementwise(w)};
    case kSELECT: return {w.op("Where", {w.in(0), w.in(1), w.in_like(2, 1)})};
    case kPARAMETRIC_RELU: return {w.op("PRelu", {w.in(0), w.in_like(1)})};
    case kSCALE: return {scale(w)};
    case kSOFTMAX: return {w.op("Softmax", {w.in(0)}, {{"axis", w.only_axis()}})};
    case kNORMALIZATION: return {normalization(w)};
    case kFULLY_CONNECTED: return {fully_connected(w)};
    case kMATRIX_MULTIPLY: return {matrix_multiply(w)};
    case kEINSUM: return {einsum(w)};
    case kQUANTIZE: return {quantize(w)};
    case kDEQUANTIZE: return {dequantize(w)};
    default:
      return {w.op(pick({"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"}, w.s.operation),
                   {w.in(0), w.ints(w.axes(w.s.axes))}, {{"keepdims", w.s.flag}})};
  }
  // clang-format on
}

}  // namespace ingot::nv
