#pragma once

#include "NvOnnxParser.h"
#include "common/values.h"

namespace ingot::nv {

nvonnxparser::IParser* make_parser(INetworkDefinition& network);

}  // namespace ingot::nv
