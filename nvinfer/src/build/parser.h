#pragma once

#include "NvOnnxParser.h"
#include "values.h"

namespace ingot::nv {

nvonnxparser::IParser* make_parser(INetworkDefinition& network);

}  // namespace ingot::nv
