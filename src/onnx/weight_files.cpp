#include "onnx/weight_files.h"

#include <set>

#include "onnx/files.h"

namespace ingot {
namespace {

struct ExternalLocations {
  std::set<std::string> found;

  void add(const onnx::TensorProto& tensor) {
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") found.insert(entry.value());
    }
  }
  void add(const onnx::SparseTensorProto& sparse) { add(sparse.values(), sparse.indices()); }
  void add(const onnx::AttributeProto& attribute) {
    add(attribute.t(), attribute.tensors(), attribute.sparse_tensor(), attribute.sparse_tensors(), attribute.g(),
        attribute.graphs());
  }
  void add(const onnx::NodeProto& node) { add(node.attribute()); }
  void add(const onnx::GraphProto& graph) { add(graph.initializer(), graph.sparse_initializer(), graph.node()); }
  void add(const onnx::FunctionProto& function) { add(function.attribute_proto(), function.node()); }

  template <class Part>
  void add(const google::protobuf::RepeatedPtrField<Part>& parts) {
    for (const Part& part : parts) add(part);
  }
  void add(const auto& first, const auto& second, const auto&... others) {
    add(first);
    add(second, others...);
  }
};

}  // namespace

std::vector<std::filesystem::path> read_onnx_weight_files(const Onnx& onnx) {
  const onnx::ModelProto model = importer::read_model(onnx);
  ExternalLocations locations;
  locations.add(model.graph(), model.functions());
  std::vector<std::filesystem::path> files;
  for (const std::string& location : locations.found) {
    files.push_back(onnx.file.parent_path() / std::filesystem::path(location).lexically_normal());
  }
  return files;
}

}  // namespace ingot
