// From one token to the next, only a decoder's attentions change. Launching every kernel afresh takes the host longer
// than they take the GPU, so runs that keep resembling each other go through graphs whose changed nodes are patched.
#pragma once

#include "cuda/device/recording.h"

namespace ingot::cuda {

/// As Executor::create_launcher.
Launcher patching_launcher(std::shared_ptr<Gpu> gpu);

}  // namespace ingot::cuda
