// --generate, which times a decoder as it is really used.
#pragma once

#include "ingot/engine.h"
#include "options.h"

namespace ingot_tools::exec {

FlagGroup generation_flags(Options& options);
void time_generation(const ingot::Engine& decoder, const Options& options);

}  // namespace ingot_tools::exec
