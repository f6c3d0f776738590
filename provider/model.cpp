#include "model.h"

#include "memory.h"

#include <onnx/onnx_pb.h>

#include <cstring>
#include <set>

namespace ingot::provider {
namespace {

using Proto = onnx::AttributeProto;

std::vector<Ort::ConstValueInfo> present(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](const OrtValueInfo* value) { return value == nullptr; });
  return values;
}

Ort::ConstValue contents_of(Ort::ConstValueInfo initialiser) {
  Ort::ConstValue value;
  Ort::ThrowOnError(initialiser.GetInitializer(value));
  return value;
}

void write_tensor(const auto& value, onnx::TensorProto& proto) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  proto.set_data_type(info.GetElementType());
  for (const std::int64_t extent : info.GetShape()) proto.add_dims(extent);
  if (info.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)  // Which the importer refuses by its type.
    proto.set_raw_data(static_cast<const char*>(value.GetTensorRawData()), value.GetTensorSizeInBytes());
}

template <class T>
T single(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
void copy_list(Ort::ConstOpAttr attribute, auto& field) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  field.Add(values.begin(), values.end());
}

void write_attribute(Ort::ConstOpAttr attribute, Proto& proto) {
  proto.set_name(attribute.GetName());
  Ort::Value tensor{nullptr};
  // clang-format off
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return proto.set_type(Proto::INT), proto.set_i(single<std::int64_t>(attribute));
    case ORT_OP_ATTR_FLOAT: return proto.set_type(Proto::FLOAT), proto.set_f(single<float>(attribute));
    case ORT_OP_ATTR_STRING: return proto.set_type(Proto::STRING), proto.set_s(single<std::string>(attribute));
    case ORT_OP_ATTR_INTS: return proto.set_type(Proto::INTS), copy_list<std::int64_t>(attribute, *proto.mutable_ints());
    case ORT_OP_ATTR_FLOATS: return proto.set_type(Proto::FLOATS), copy_list<float>(attribute, *proto.mutable_floats());
    case ORT_OP_ATTR_STRINGS:
      return proto.set_type(Proto::STRINGS), copy_list<std::string>(attribute, *proto.mutable_strings());
    case ORT_OP_ATTR_TENSOR:
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      return proto.set_type(Proto::TENSOR), write_tensor(tensor, *proto.mutable_t());
    default: return;  // The importer refuses an attribute that has no type.
  }
  // clang-format on
}

void write_node(Ort::ConstNode node, onnx::NodeProto& proto);

void write_subgraph(Ort::ConstGraph graph, onnx::GraphProto& proto) {
  for (const auto& input : graph.GetInputs()) proto.add_input()->set_name(input.GetName());
  for (const auto& output : graph.GetOutputs()) proto.add_output()->set_name(output.GetName());
  for (const auto& weights : graph.GetInitializers()) {
    write_tensor(contents_of(weights), *proto.add_initializer());
    proto.mutable_initializer()->rbegin()->set_name(weights.GetName());
  }
  for (const Ort::ConstNode& node : graph.GetNodes()) write_node(node, *proto.add_node());
}

void write_node(Ort::ConstNode node, onnx::NodeProto& proto) {
  proto.set_name(label_of(node));
  proto.set_op_type(node.GetOperatorType());
  proto.set_domain(node.GetDomain());
  for (const auto& input : node.GetInputs()) proto.add_input(input != nullptr ? input.GetName() : "");
  for (const auto& output : node.GetOutputs()) proto.add_output(output != nullptr ? output.GetName() : "");
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH) write_attribute(attribute, *proto.add_attribute());
  }
  // They are held in a hash table, and a model's bytes are the key of its cached engine.
  std::ranges::sort(*proto.mutable_attribute(), {}, &Proto::name);
  for (const auto& [name, graph] : node.GetSubgraphs()) {
    Proto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    attribute.set_type(Proto::GRAPH);
    write_subgraph(graph, *attribute.mutable_g());
  }
}

TensorInfo declare(Ort::ConstValueInfo value, onnx::ValueInfoProto& proto) {
  const auto info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  const TensorInfo declared{value.GetName(), static_cast<DType>(info.GetElementType()), info.GetShape()};
  proto.set_name(declared.name);
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(info.GetElementType());
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const char* symbol : info.GetSymbolicDimensions()) {
    const std::int64_t extent = declared.shape[shape.dim_size()];
    auto& dimension = *shape.add_dim();
    if (extent >= 0) dimension.set_dim_value(extent);
    if (extent < 0 && *symbol != '\0') dimension.set_dim_param(symbol);
  }
  return declared;
}

bool is_packed(Ort::ConstValue value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  return value.GetTensorSizeInBytes() < info.GetElementCount();
}

}  // namespace

std::vector<Ort::ConstValueInfo> sources_of(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> all = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(all));
  return present(all);
}

std::vector<Ort::ConstValueInfo> results_of(Ort::ConstNode node) { return present(node.GetOutputs()); }

std::string label_of(Ort::ConstNode node) {
  const std::vector<Ort::ConstValueInfo> results = results_of(node);
  return results.empty() ? node.GetName() : results[0].GetName();
}

Model::Model(Ort::ConstGraph graph, const Nodes& nodes) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    model.add_opset_import()->set_domain(domain);
    model.mutable_opset_import()->rbegin()->set_version(version);
  }
  std::ranges::sort(*model.mutable_opset_import(), {}, &onnx::OperatorSetIdProto::domain);
  onnx::GraphProto& proto = *model.mutable_graph();
  std::set<std::string> known;
  std::set<std::size_t> ids;
  for (const Ort::ConstNode& node : nodes) {
    ids.insert(node.GetId());
    for (const auto& result : results_of(node)) known.insert(result.GetName());
  }
  for (const Ort::ConstNode& node : nodes) {
    write_node(node, *proto.add_node());
    for (const auto& source : sources_of(node)) {
      const std::string name = source.GetName();
      if (!known.insert(name).second) continue;
      if (!source.IsConstantInitializer()) {
        inputs.push_back(declare(source, *proto.add_input()));
      } else if (is_packed(contents_of(source))) {  // Ingot's tensors have a byte for each element.
        write_tensor(contents_of(source), *proto.add_initializer());
        proto.mutable_initializer()->rbegin()->set_name(name);
      } else {
        weights[name] = view_of(contents_of(source));
      }
    }
    for (const auto& result : results_of(node)) {
      const auto is_outside = [&](const auto& reader) { return !ids.contains(reader.node.GetId()); };
      if (result.IsGraphOutput() || std::ranges::any_of(result.GetConsumers(), is_outside))
        proto.add_output()->set_name(result.GetName());
    }
  }
  bytes = model.SerializeAsString();
}

void Model::own_weights() {
  for (auto& [name, tensor] : weights) {
    const Tensor theirs = std::exchange(tensor, Tensor(tensor.dtype(), tensor.shape()));
    if (theirs.bytes() > 0) std::memcpy(tensor.data(), theirs.data(), theirs.bytes());
  }
}

Onnx Model::onnx() const {
  Onnx source(std::as_bytes(std::span(bytes)));
  source.weights = weights;
  return source;
}

}  // namespace ingot::provider
