#pragma once

#include <filesystem>
#include <vector>

#include "ingot/engine.h"
#include "ir/graph.h"

namespace ingot {

/// Reads a model and its external weights. One error lists every node that cannot be imported.
Graph import_onnx(const std::filesystem::path& file);
/// The model's declared inputs, leaving out those that are only initialisers.
std::vector<TensorInfo> read_onnx_inputs(const std::filesystem::path& file);
/// Reads a serialised TensorProto.
Tensor read_onnx_tensor(const std::filesystem::path& file);

}  // namespace ingot
