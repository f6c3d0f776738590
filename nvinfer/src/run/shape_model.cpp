#include "run/shape_model.h"

#include "common/declare.h"
#include "plugin/bridge.h"

namespace ingot::nv {
namespace {

constexpr const char* kShapeInputMark = "shape input";

bool has_plugin_objects(const onnx::ModelProto& model) {
  const auto names_one = [](const onnx::NodeProto& node) {
    return std::ranges::count(node.attribute(), kTicketAttribute, &onnx::AttributeProto::name) > 0;
  };
  return std::ranges::any_of(model.functions(),
                             [&](const auto& layer) { return std::ranges::any_of(layer.node(), names_one); });
}

}  // namespace

std::string ShapeModel::text_for(const onnx::ModelProto& model, const std::set<std::string>& shape_inputs) {
  onnx::ModelProto light = model;
  onnx::GraphProto& graph = *light.mutable_graph();
  for (const std::string& name : shape_inputs) {
    const auto input = std::ranges::find(*graph.mutable_input(), name, &onnx::ValueInfoProto::name);
    if (input == graph.mutable_input()->end()) fail("setShapeValues names '{}', which is not an input", name);
    input->set_doc_string(kShapeInputMark);
  }
  graph.clear_initializer();
  for (const onnx::TensorProto& weights : model.graph().initializer()) {
    const Extents shape(weights.dims().begin(), weights.dims().end());
    if (count_of(shape) <= kLongestShape && weights.data_location() != onnx::TensorProto::EXTERNAL)
      *graph.add_initializer() = weights;
    else
      declare(*graph.add_input(), {weights.name(), static_cast<DType>(weights.data_type()), shape});
  }
  std::string text;  // Metadata is text, so each byte becomes two hexadecimal digits.
  for (const unsigned char byte : light.SerializeAsString()) text += fmt::format("{:02x}", byte);
  return text;
}

ShapeModel::ShapeModel(const std::string& text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); i += 2)
    bytes += static_cast<char>(std::stoi(text.substr(i, 2), nullptr, 16));
  if (!model_.ParseFromString(bytes)) fail("the plan's account of its shape inputs is damaged");
  for (const onnx::ValueInfoProto& input : model_.graph().input()) {
    if (input.doc_string() == kShapeInputMark) shape_inputs_.insert(input.name());
  }
}

std::vector<TensorInfo> ShapeModel::outputs(const std::map<std::string, Extents>& input_shapes,
                                            const Tensors& values) const {
  if (has_plugin_objects(model_)) return {};  // They went with the network.
  onnx::ModelProto model = model_;
  onnx::GraphProto& graph = *model.mutable_graph();
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    if (!input_shapes.contains(input.name())) continue;
    const TensorInfo known{input.name(), static_cast<DType>(input.type().tensor_type().elem_type()),
                           input_shapes.at(input.name())};
    input.Clear();
    declare(input, known);
    if (!values.contains(known.name)) continue;
    // An initialiser takes the place of the input that has its name.
    const Tensor value = values.at(known.name).to(known.dtype);
    onnx::TensorProto& constant = *graph.add_initializer();
    constant.set_name(known.name);
    constant.set_data_type(static_cast<int>(known.dtype));
    constant.mutable_dims()->Add(known.shape.begin(), known.shape.end());
    constant.set_raw_data(static_cast<const char*>(value.data()), value.bytes());
  }
  const std::string bytes = model.SerializeAsString();
  return describe_model(Onnx(std::as_bytes(std::span(bytes)))).outputs;
}

}  // namespace ingot::nv
