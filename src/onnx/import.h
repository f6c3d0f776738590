#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ingot/model.h"
#include "ir/graph.h"

namespace ingot {

struct ImportOptions {
  std::map<std::string, DType> io_types;  ///< As in BuildOptions.
  Tensors weights;                        ///< Initialisers to add to the model's own.
};

struct Imported {
  Graph graph;
  std::map<std::string, std::string> metadata;
};

/// Reads a model and its external weights. One error lists every node that cannot be imported. Every tensor of the main
/// graph is added to `tensors`.
Imported import_onnx(const Onnx& onnx, const ImportOptions& options = {}, std::vector<TensorInfo>* tensors = nullptr);
/// The model's declared inputs, leaving out those that are only initialisers.
std::vector<TensorInfo> read_onnx_inputs(const Onnx& onnx);
/// Reads a serialised TensorProto.
Tensor read_onnx_tensor(const std::filesystem::path& file);

/// A model in two parts, which import_onnx() can join again.
struct SplitModel {
  std::string skeleton;  ///< A ModelProto whose main graph has no initialisers.
  Tensors weights;
};
SplitModel split_onnx(const Onnx& onnx);

}  // namespace ingot
