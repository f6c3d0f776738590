#pragma once

#include "ingot/engine.h"

namespace ingot {

/// Engine::build() for options that have an engine_cache. A cache that cannot be read or written only costs time.
Engine build_cached(const Onnx& onnx, BuildOptions options);

}  // namespace ingot
