#pragma once

#include "options.h"
#include "setup.h"

namespace ingot_tools::exec {

/// Does --verify. With --verify=fix, it replaces the engine until one passes or nothing more can be done.
void verify_engine(Setup& setup, const Options& options);

}  // namespace ingot_tools::exec
