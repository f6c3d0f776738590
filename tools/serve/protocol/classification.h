#pragma once

#include "ingot/tensor.h"

namespace ingot_tools::serve {

/// The `count` largest of each of `rows` equal parts of a host tensor, as "VALUE:INDEX" or "VALUE:INDEX:LABEL".
std::vector<std::string> classify(const ingot::Tensor& scores, std::int64_t rows, std::int64_t count,
                                  std::span<const std::string> labels);

}  // namespace ingot_tools::serve
