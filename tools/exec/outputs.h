#pragma once

#include <span>

#include "common/files.h"
#include "ingot/engine.h"
#include "options.h"

namespace ingot_tools::exec {

/// Prints and writes `outputs`, which are in the engine's order, as the flags ask.
void report_outputs(const ingot::Engine& engine, std::span<const ingot::Tensor> outputs, const Options& options);

/// Gives each tensor a file of its own, which is none that the command reads or has written.
void dump_raw_bindings(const ingot::Engine& engine, const ingot::Tensors& inputs,
                       std::span<const ingot::Tensor> outputs, FileClaims& claims);

}  // namespace ingot_tools::exec
