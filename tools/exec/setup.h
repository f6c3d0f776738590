// From flags to an engine and the inputs to run it with.
#pragma once

#include "ingot/engine.h"
#include "inputs.h"
#include "options.h"

namespace ingotexec {

struct Setup {
  ingot::Engine engine;
  Inputs inputs;
};

/// Checks every path, name and shape that can be checked; then builds or loads the engine, and saves it if asked.
Setup set_up(const Options& options);

}  // namespace ingotexec
