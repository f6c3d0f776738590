#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>

#include "ingot/model.h"

namespace ingot::nv {

using DimensionNames = std::map<int, std::string>;
void declare(onnx::ValueInfoProto& proto, const TensorInfo& info, const DimensionNames& names = {});

}  // namespace ingot::nv
