// Triton's config.pbtxt.
#pragma once

#include <filesystem>

#include "model_config.pb.h"

namespace ingot_tools::serve {

using inference::ModelConfig;

/// Fails, by name, for a setting that could change answers and is not supported. Warns of those that only have no
/// effect.
ModelConfig read_config(const std::filesystem::path& file);

/// Whether an accelerator's settings ask for FP16.
bool asks_for_fp16(const ModelConfig& config);
/// ONNX Runtime's count of threads for one run, or 0.
int threads_in(const ModelConfig& config);

/// Those of the versions at hand that its policy serves.
std::vector<std::int64_t> versions_to_serve(const ModelConfig& config, std::vector<std::int64_t> present);

}  // namespace ingot_tools::serve
