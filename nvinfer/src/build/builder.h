#pragma once

#include "common/values.h"

namespace ingot::nv {

IBuilder* make_builder(int major);

}  // namespace ingot::nv
