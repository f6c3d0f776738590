// What must be known of a list of nodes before any is imported.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <vector>

namespace ingot::importer {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// Each node after those that it reads, and otherwise in the model's order. Converters append nodes wherever they like.
std::vector<const onnx::NodeProto*> in_order(const NodeProtos& nodes);

using FunctionFinder = std::function<const onnx::FunctionProto*(const onnx::NodeProto&)>;
/// How many there are once functions are inlined, up to just over kMaxNodes.
std::int64_t count_inlined(const NodeProtos& nodes, const FunctionFinder& function_of);

}  // namespace ingot::importer
