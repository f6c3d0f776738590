// --int8, --fp8 and the flags that calibrate them.
#pragma once

#include <optional>
#include <span>

#include "flags.h"
#include "ingot/engine.h"

namespace ingotexec {

FlagGroup quantisation_flags();

/// Fails on flags that contradict each other.
std::optional<ingot::Quantisation> quantisation_of(const Options& options, std::span<const ingot::TensorInfo> inputs);

/// Of the inputs and outputs that hold codes.
void print_scales(const ingot::Engine& engine);

}  // namespace ingotexec
