#include "onnx/standard_functions.h"

#include <onnx/defs/schema.h>

#include "onnx/rule/limits.h"

namespace ingot::importer {
namespace {

onnx::TypeProto type_of(const Item& item) {
  onnx::TypeProto type;
  if (const auto* value = std::get_if<Value>(&item)) {
    type.mutable_tensor_type()->set_elem_type(static_cast<int>(value->dtype()));
    onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
    for (const Expr& extent : value->shape()) {
      onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
      if (extent.constant()) dimension.set_dim_value(*extent.constant());
    }
  }
  if (std::holds_alternative<Sequence>(item)) type.mutable_sequence_type()->mutable_elem_type()->mutable_tensor_type();
  return type;
}

}  // namespace

bool has_standard_function(const std::string& domain, const std::string& op_type, int opset) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op_type, opset, domain);
  return schema && (schema->HasFunction() || schema->HasContextDependentFunction());
}

void check_attribute_names(const onnx::NodeProto& node, int opset) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset, node.domain());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const std::string& name = attribute.name();
    if (schema && !schema->attributes().contains(name) && !name.starts_with("__"))
      unsupported("attribute '{}' is unknown", name);
  }
}

bool is_unchanged_since(const std::string& op_type, int opset) {
  return onnx::OpSchemaRegistry::Schema(op_type, opset) == onnx::OpSchemaRegistry::Schema(op_type, kOldestOpset);
}

onnx::FunctionProto standard_function(const onnx::NodeProto& node, int opset, const Items& inputs) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset, node.domain());
  if (!schema) invalid("opset {} has no such operator", opset);
  onnx::FunctionProto function;
  try {
    schema->Verify(node);
    if (schema->HasContextDependentFunction()) {
      std::vector<onnx::TypeProto> types;
      for (const Item& input : inputs) types.push_back(type_of(input));
      const int version = std::max(opset, schema->context_dependent_function_opset_versions().front());
      if (!schema->BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node, types), function, version)) {
        invalid("its inputs or attributes break the specification");
      }
    } else {
      function = *schema->GetFunction(std::max(opset, schema->function_opset_versions().front()));
    }
  } catch (const std::exception& error) {  // libonnx has exceptions of its own.
    invalid("{}", error.what());
  }
  function.clear_attribute();
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.type() == onnx::AttributeProto::UNDEFINED) {
      function.add_attribute(name);
    } else {
      *function.add_attribute_proto() = attribute.default_value;
    }
  }
  return function;
}

}  // namespace ingot::importer
