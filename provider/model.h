// Some of ONNX Runtime's nodes, as a model that Ingot can import.
#pragma once

#include "common.h"

namespace ingot::provider {

using Nodes = std::vector<Ort::ConstNode>;

/// All that it reads, which includes what its subgraphs do.
std::vector<Ort::ConstValueInfo> sources_of(Ort::ConstNode node);
std::vector<Ort::ConstValueInfo> results_of(Ort::ConstNode node);
/// What the model calls a node. Its own name may be empty, or another's too.
std::string label_of(Ort::ConstNode node);

struct Model {
  /// What the nodes read from elsewhere becomes an input, or else weights that lie in ONNX Runtime's memory.
  Model(Ort::ConstGraph graph, const Nodes& nodes);
  /// Copies those weights, for an engine that outlives the graph.
  void own_weights();
  Onnx onnx() const;

  std::string bytes;
  Tensors weights;
  std::vector<TensorInfo> inputs;
};

}  // namespace ingot::provider
