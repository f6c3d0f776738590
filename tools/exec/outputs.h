#pragma once

#include <span>

#include "ingot/engine.h"
#include "options.h"

namespace ingotexec {

/// Prints and writes `outputs`, which are in the engine's order, as the flags ask.
void report_outputs(const ingot::Engine& engine, const ingot::Tensors& inputs, std::span<const ingot::Tensor> outputs,
                    const Options& options);

}  // namespace ingotexec
