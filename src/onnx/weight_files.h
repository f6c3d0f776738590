#pragma once

#include <filesystem>
#include <vector>

#include "ingot/model.h"

namespace ingot {

/// The files that a model names for its external data, wherever in it they are named. They need not exist.
std::vector<std::filesystem::path> read_onnx_weight_files(const Onnx& onnx);

}  // namespace ingot
