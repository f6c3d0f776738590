// Compiles generated CUDA C++, which may include the headers in kernels/. It needs no GPU, and any thread may call it.
#pragma once

#include <string>

namespace ingot::cuda {

struct Compiled {
  std::string cubin;
  std::string warnings;  ///< Register spills among them.
};

/// `architecture` is as in Target. Functions need no __device__.
Compiled compile_source(const std::string& source, int architecture);

/// The same cubin, kept in the user's cache folder. Warnings are logged as verbose. If INGOT_DUMP_KERNELS names a
/// folder, the source is written there.
std::string compile_cached(const std::string& source, int architecture);

/// Its version and file. Throws ErrorCode::device if it is missing.
std::string describe_nvrtc();

}  // namespace ingot::cuda
