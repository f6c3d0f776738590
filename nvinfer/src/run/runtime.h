#pragma once

#include "values.h"

namespace ingot::nv {

IRuntime* make_runtime();

}  // namespace ingot::nv
