#pragma once

#include "base/platform/compiler.h"
#include "plan/backend.h"

/// The module's one entry point. Null unless `version` is that of this build.
extern "C" INGOT_VISIBLE ingot::Backend* ingot_backend(const char* version);
