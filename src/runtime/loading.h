#pragma once

#include "runtime/program.h"

namespace ingot {

/// Puts each step's kernels, and the constants that they read, on the program's device.
void load_kernels_and_constants(Program& program, const Program::OnPacked& on_packed);

}  // namespace ingot
