#pragma once

#include "NvOnnxParser.h"
#include "common/values.h"

namespace ingot::nv {

IRefitter* make_refitter(ICudaEngine& engine);
nvonnxparser::IParserRefitter* make_parser_refitter(IRefitter& refitter);

}  // namespace ingot::nv
