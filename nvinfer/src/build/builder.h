#pragma once

#include "values.h"

namespace ingot::nv {

IBuilder* make_builder(int major);

}  // namespace ingot::nv
