// The files that a command reads and writes, all checked before any is touched.
#pragma once

#include "common/files.h"
#include "options.h"

namespace ingot_tools::exec {

/// Fails if an input cannot be read, if an output cannot be written, or if an output is any other of these files.
FileClaims claim_files(const Options& options);

}  // namespace ingot_tools::exec
