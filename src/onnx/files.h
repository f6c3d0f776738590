// Reading ONNX's files: models, tensors and external weights.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>
#include <tuple>

#include "base/file.h"
#include "ingot/model.h"

namespace ingot::importer {

/// Those that have the name of one of these.
void remove_inputs(onnx::GraphProto& graph, const Tensors& weights);

/// If the file is no model, the error says what it is instead. Inputs that `source` has weights for are left out.
onnx::ModelProto read_model(const Onnx& source);

/// Turns the TensorProtos of one file into tensors, which do not depend on any file.
class TensorReader {
 public:
  /// External data must lie in the folder of `file`, or below it. With no file there can be none.
  explicit TensorReader(const std::filesystem::path& file);

  Tensor read(const onnx::TensorProto& proto);
  Tensor read(const onnx::SparseTensorProto& proto);
  /// Like read(), but takes the proto's bytes instead of copying them.
  Tensor take(onnx::TensorProto& proto);

 private:
  std::filesystem::path weights_file(const std::string& location) const;
  SharedBytes read_external(const std::string& location, std::size_t offset, std::size_t length,
                            const std::string& name);
  SharedBytes external_bytes(const onnx::TensorProto& proto);

  std::filesystem::path folder_;
  /// Model hubs keep each file as a link into one store, so links may also lead to where the model's own link does.
  std::filesystem::path real_folder_;
  std::map<std::string, File::Version> versions_;
  /// By location, offset and length, since tied weights name the same bytes.
  std::map<std::tuple<std::string, std::size_t, std::size_t>, SharedBytes> already_read_;
};

}  // namespace ingot::importer
