// A network as an ONNX model, from which Ingot also works out its shapes.
#pragma once

#include <string>

#include "build/graph.h"

namespace ingot::nv {

/// A serialised ModelProto. `max_batch` counts only with an implicit batch.
std::string write_model(const Graph& graph, int max_batch, const std::vector<ProfileValues>& values = {});
/// Fills in NetworkTensor::inferred for the layer's outputs, and perhaps for others.
void infer_outputs(const Layer& layer);

}  // namespace ingot::nv
