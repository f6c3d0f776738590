// From flags to an engine and the inputs to run it with.
#pragma once

#include "ingot/engine.h"
#include "inputs.h"
#include "options.h"

namespace ingot_tools::exec {

struct Setup {
  ingot::Engine engine;
  Inputs inputs;
  std::optional<ingot::BuildOptions> settings;  ///< Unless the engine was loaded.
};

ingot::Engine build_engine(const std::filesystem::path& onnx, const ingot::BuildOptions& settings);

/// Checks every name and shape that can be checked; then builds or loads the engine, verifies it and saves it.
Setup set_up(const Options& options);

}  // namespace ingot_tools::exec
