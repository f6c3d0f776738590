#include "build/parsed_layers.h"

#include <algorithm>

namespace ingot::nv {
namespace {

/// Where the layer has an enumeration of operations, they are in its order.
const std::map<LayerType, std::vector<std::string_view>>& operators_by_layer() {
  using enum LayerType;
  static const std::map<LayerType, std::vector<std::string_view>> table{
      {kACTIVATION,
       {"Relu", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "Selu", "Softsign", "Softplus", "Clip", "HardSigmoid", "",
        "ThresholdedRelu", "Gelu"}},
      {kELEMENTWISE,
       {"Add", "Mul", "Max", "Min", "Sub", "Div", "Pow", "", "And", "Or", "Xor", "Equal", "Greater", "Less"}},
      {kUNARY,
       {"Exp",  "Log",   "Sqrt",  "Reciprocal", "Abs",  "Neg",   "Sin", "Cos", "Tan",  "Sinh",  "Cosh",  "Asin", "Acos",
        "Atan", "Asinh", "Acosh", "Atanh",      "Ceil", "Floor", "Erf", "Not", "Sign", "Round", "IsInf", "IsNaN"}},
      {kREDUCE, {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"}},
      {kPOOLING, {"MaxPool", "AveragePool"}},
      {kGATHER, {"Gather", "GatherElements", "GatherND"}},
      {kSCATTER, {"ScatterElements", "ScatterND"}},
      {kSCALE, {"", "BatchNormalization"}},
      {kMATRIX_MULTIPLY, {"MatMul", "Gemm"}},
      {kSHUFFLE, {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze"}},
      {kNORMALIZATION, {"LayerNormalization", "InstanceNormalization", "GroupNormalization"}},
      {kSLICE, {"Slice", "Split", "Pad", "Expand", "Tile"}},
      {kCONVOLUTION, {"Conv"}},
      {kDECONVOLUTION, {"ConvTranspose"}},
      {kSOFTMAX, {"Softmax"}},
      {kCONCATENATION, {"Concat"}},
      {kCONSTANT, {"Constant"}},
      {kCAST, {"Cast"}},
      {kIDENTITY, {"Identity"}},
      {kSHAPE, {"Shape"}},
      {kRESIZE, {"Resize"}},
      {kSELECT, {"Where"}},
      {kTOPK, {"TopK"}},
      {kLRN, {"LRN"}},
      {kPARAMETRIC_RELU, {"PRelu"}},
      {kEINSUM, {"Einsum"}},
      {kQUANTIZE, {"QuantizeLinear"}},
      {kDEQUANTIZE, {"DequantizeLinear"}},
      {kNON_ZERO, {"NonZero"}},
      {kGRID_SAMPLE, {"GridSample"}}};
  return table;
}

Weights weights_of(const onnx::TensorProto& proto) {
  if (proto.data_type() != onnx::TensorProto::FLOAT) return {};
  if (!proto.has_raw_data()) return {DataType::kFLOAT, proto.float_data().data(), proto.float_data_size()};
  return {DataType::kFLOAT, proto.raw_data().data(),
          static_cast<std::int64_t>(proto.raw_data().size() / sizeof(float))};
}

void read_filters(const onnx::NodeProto& node, const std::map<std::string, const onnx::TensorProto*>& weights,
                  nvinfer1::detail::LayerSettings& settings) {
  if (node.input_size() > 2 && weights.contains(node.input(2))) settings.bias = weights_of(*weights.at(node.input(2)));
  if (!weights.contains(node.input(1))) return;
  const onnx::TensorProto& kernel = *weights.at(node.input(1));
  settings.kernel = weights_of(kernel);
  settings.count = node.op_type() == "Conv" ? kernel.dims(0) : kernel.dims(1) * settings.groups;
  settings.size = dims_of(Extents(kernel.dims().begin() + 2, kernel.dims().end()));
}

}  // namespace

LayerType layer_type_of(const onnx::NodeProto& node) {
  for (const auto& [type, names] : operators_by_layer()) {
    if (std::ranges::count(names, node.op_type()) > 0) return type;
  }
  return LayerType::kPLUGIN;
}

nvinfer1::detail::LayerSettings settings_of(const onnx::NodeProto& node,
                                            const std::map<std::string, const onnx::TensorProto*>& weights) {
  using enum LayerType;
  nvinfer1::detail::LayerSettings settings;
  const LayerType type = layer_type_of(node);
  if (type != kPLUGIN && type != kMATRIX_MULTIPLY && type != kSLICE) {
    const std::vector<std::string_view>& names = operators_by_layer().at(type);
    settings.operation = static_cast<int>(std::ranges::find(names, node.op_type()) - names.begin());
  }
  const bool has_window = type == kCONVOLUTION || type == kDECONVOLUTION || type == kPOOLING;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const std::string& name = attribute.name();
    if (name == "axis") settings.axis = static_cast<int>(attribute.i());
    if (name == "alpha" || name == "epsilon") settings.alpha = attribute.f();
    if (name == "beta") settings.beta = attribute.f();
    if (!has_window) continue;
    const std::span ints(attribute.ints().data(), attribute.ints().size());
    if (name == "group") settings.groups = attribute.i();
    if (name == "kernel_shape") settings.size = dims_of(ints);
    if (name == "strides") settings.stride = dims_of(ints);
    if (name == "dilations") settings.dilation = dims_of(ints);
    if (name == "pads")
      settings.prePadding = dims_of(ints.first(ints.size() / 2)),
      settings.postPadding = dims_of(ints.last(ints.size() / 2));
  }
  if (!has_window) return settings;
  if (type != kPOOLING) read_filters(node, weights, settings);
  for (const auto& [dims, otherwise] : {std::pair{&settings.stride, 1},
                                        {&settings.dilation, 1},
                                        {&settings.prePadding, 0},
                                        {&settings.postPadding, 0}}) {
    if (dims->nbDims < 0) *dims = dims_of(Extents(std::max(settings.size.nbDims, 0), otherwise));
  }
  return settings;
}

}  // namespace ingot::nv
