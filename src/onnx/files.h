// Reading ONNX's files: models, tensors and external weights.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>

#include "base/system.h"
#include "ingot/model.h"

namespace ingot::importer {

/// If the file is no model, the error says what it is instead.
onnx::ModelProto read_model(const Onnx& source);

/// Turns the TensorProtos of one file into tensors.
class TensorReader {
 public:
  /// External data must lie in the folder of `file`, or below it. With no file there can be none.
  explicit TensorReader(const std::filesystem::path& file);

  Tensor read(const onnx::TensorProto& proto);
  Tensor read(const onnx::SparseTensorProto& proto);
  /// Like read(), but takes the proto's bytes instead of copying them.
  Tensor take(onnx::TensorProto& proto);

 private:
  SharedBytes external_bytes(const onnx::TensorProto& proto);

  std::filesystem::path folder_;
  /// Model hubs keep each file as a link into one store, so links may also lead to where the model's own link does.
  std::filesystem::path real_folder_;
  std::map<std::string, SharedBytes> mapped_;
};

}  // namespace ingot::importer
