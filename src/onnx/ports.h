// The model's inputs and outputs, as ports of a graph.
#pragma once

#include <onnx/onnx_pb.h>

#include "onnx/import.h"
#include "onnx/rule/item.h"

namespace ingot::importer {

using NamedItems = std::vector<std::pair<std::string, Item>>;

std::vector<TensorInfo> input_ports(const onnx::GraphProto& graph);
NamedItems add_inputs(Region& region, const onnx::GraphProto& graph, const ImportOptions& options);
void add_outputs(Region& region, const onnx::GraphProto& graph, const Items& outputs, const ImportOptions& options);

}  // namespace ingot::importer
