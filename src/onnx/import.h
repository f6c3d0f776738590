#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ingot/options.h"
#include "ingot/quantisation.h"
#include "ir/graph.h"

namespace ingot {

struct ImportOptions {
  std::map<std::string, DType> io_types;  ///< As in BuildOptions.
  std::vector<Profile> profiles;          ///< For plugins, and for ranks that the model leaves open.
  std::function<void()> on_node;          ///< Called before each weight and node. It may throw ErrorCode::cancelled.
};

struct Imported {
  Graph graph;
  std::map<std::string, std::string> metadata;
  std::map<std::string, ValueId> tensors;  ///< All those of the main graph, by ONNX name.
  bool quantises_itself = false;
  /// The inputs and outputs of floats that are to be i8, which `graph` leaves as floats. Each has the scale that the
  /// model quantises it with, if it does.
  std::map<std::string, std::optional<QuantisationInfo::Codes>> coded_ports;
};

/// Reads a model and its external weights. One error lists every node that cannot be imported.
Imported import_onnx(const Onnx& onnx, const ImportOptions& options = {});
/// The model's declared inputs, leaving out those that are only initialisers.
std::vector<TensorInfo> read_onnx_inputs(const Onnx& onnx);
/// Reads a serialised TensorProto.
Tensor read_onnx_tensor(const std::filesystem::path& file);

/// Whether some opset's form of the operator has a rule, a function body or a plugin.
bool can_import(const std::string& op_type, const std::string& domain);

/// A model in two parts, which import_onnx() can join again.
struct SplitModel {
  std::string skeleton;  ///< A ModelProto whose main graph has no initialisers.
  Tensors weights;
};
SplitModel split_onnx(const Onnx& onnx);

}  // namespace ingot
