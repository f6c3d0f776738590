// The function bodies with which ONNX's specification defines some of its operators.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>

#include "onnx/rule/node_context.h"

namespace ingot::importer {

bool has_standard_function(const std::string& domain, const std::string& op_type, int opset);

/// Throws if the specification has the node's operator, and does not have one of its attributes.
void check_attribute_names(const onnx::NodeProto& node, int opset);

/// Whether the operator meant the same in this older opset as in kOldestOpset.
bool is_unchanged_since(const std::string& op_type, int opset);

/// The body for this node and these inputs. It lists the operator's attributes, with their defaults.
onnx::FunctionProto standard_function(const onnx::NodeProto& node, int opset, const Items& inputs);

}  // namespace ingot::importer
