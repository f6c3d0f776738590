#pragma once

#include "run/engine.h"

namespace ingot::nv {

IEngineInspector* make_inspector(const CudaEngine& engine);
int count_layers(const Engine& engine);

}  // namespace ingot::nv
