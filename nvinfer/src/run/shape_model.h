#pragma once

#include <onnx/onnx_pb.h>

#include <set>

#include "common/values.h"

namespace ingot::nv {

/// A network without its weights. To an engine the values of shape inputs are data, and the sizes that follow from them
/// are known only after a run. Importing this with those values as constants gives the sizes beforehand.
class ShapeModel {
 public:
  /// For an engine's metadata.
  static std::string text_for(const onnx::ModelProto& model, const std::set<std::string>& shape_inputs);
  explicit ShapeModel(const std::string& text);

  bool is_shape_input(const std::string& name) const { return shape_inputs_.contains(name); }
  /// With -1 for a size that depends on other data. Empty if a plugin was added to the network as a layer.
  std::vector<TensorInfo> outputs(const std::map<std::string, Extents>& input_shapes, const Tensors& values) const;

 private:
  onnx::ModelProto model_;
  std::set<std::string> shape_inputs_;
};

}  // namespace ingot::nv
