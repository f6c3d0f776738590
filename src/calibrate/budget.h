// The accuracy budget: the most sensitive layers go back to floats until the engine's error is within a limit.
#pragma once

#include "api/state.h"
#include "onnx/import.h"

namespace ingot {

/// `model` has its ranges and a max_error, but no graph yet. Throws if no choice of layers is accurate enough.
std::shared_ptr<Engine::State> build_within_budget(const Imported& imported, Model model, const BuildOptions& options);

}  // namespace ingot
