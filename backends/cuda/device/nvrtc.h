// Compiles generated CUDA C++, which may include the headers in kernels/. It needs no GPU, and any thread may call it.
#pragma once

#include <string>

#include "plan/plan.h"

namespace ingot::cuda {

struct Compiled {
  std::string code;      ///< A cubin, or PTX for a GPU that is newer than NVRTC.
  std::string warnings;  ///< Register spills among them.
};

/// Functions need no __device__.
Compiled compile_source(const std::string& source, const Target& target);

/// The same code, kept in the user's cache folder. Warnings are logged as verbose. If INGOT_DUMP_KERNELS names a
/// folder, the source is written there.
std::string compile_cached(const std::string& source, const Target& target);

/// Such as 12020 for 12.2. Throws ErrorCode::device if it is missing.
int nvrtc_version();
/// Its version and file. Throws ErrorCode::device if it is missing.
std::string describe_nvrtc();

}  // namespace ingot::cuda
