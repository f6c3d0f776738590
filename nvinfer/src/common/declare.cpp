#include "common/declare.h"

namespace ingot::nv {

void declare(onnx::ValueInfoProto& proto, const TensorInfo& info, const DimensionNames& names) {
  proto.set_name(info.name);
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(info.dtype));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (int axis = 0; axis < std::ssize(info.shape); ++axis) {
    onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if (info.shape[axis] >= 0)
      dimension.set_dim_value(info.shape[axis]);
    else if (names.contains(axis))
      dimension.set_dim_param(names.at(axis));
  }
}

}  // namespace ingot::nv
