#pragma once

#include "common/values.h"

namespace ingot::nv {

IRuntime* make_runtime();

}  // namespace ingot::nv
