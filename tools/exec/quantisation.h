// --int8, --fp8 and the flags that calibrate them.
#pragma once

#include <optional>
#include <span>

#include "ingot/engine.h"
#include "options.h"

namespace ingot_tools::exec {

FlagGroup quantisation_flags(Options& options);

/// Fails on flags that contradict each other.
std::optional<ingot::Quantisation> quantisation_of(const Options& options, std::span<const ingot::TensorInfo> inputs);

/// Of the inputs and outputs that hold codes.
void print_scales(const ingot::Engine& engine);

}  // namespace ingot_tools::exec
