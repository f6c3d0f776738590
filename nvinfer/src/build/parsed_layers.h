// How an ONNX node looks to a program that inspects the parsed network.
#pragma once

#include "build/graph.h"

namespace ingot::nv {

/// LayerType::kPLUGIN, which has no class of its own, for a node that is like no one kind of layer.
LayerType layer_type_of(const onnx::NodeProto& node);
/// Its operation, axis, window and filters. The weights stay in their protos.
nvinfer1::detail::LayerSettings settings_of(const onnx::NodeProto& node,
                                            const std::map<std::string, const onnx::TensorProto*>& weights);

}  // namespace ingot::nv
