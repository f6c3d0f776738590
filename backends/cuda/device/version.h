// Which release of CUDA is in use, and which of NVIDIA's libraries suit it. One build serves CUDA 12 and 13.
#pragma once

#include "cuda/device/shared_library.h"

namespace ingot::cuda {

/// Such as 12020 for 12.2: the driver's, or with no driver the newest, but at most INGOT_CUDA_VERSION. It starts
/// nothing.
int cuda_version();
/// Such as "12.2".
std::string version_text(int version);

/// The newest release of a library such as "nvrtc" that the driver can run. `need` starts the error's advice.
SharedLibrary open_for_driver(std::string_view stem, std::string_view need);

}  // namespace ingot::cuda
