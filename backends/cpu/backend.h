#pragma once

#include "plan/backend.h"

/// The module's one entry point. Null unless `version` is that of this build.
extern "C" ingot::Backend* ingot_backend(const char* version);
