// A small kernel leaves most of a GPU idle, so a plan's branches may run side by side.
#pragma once

#include "schedule/pairs.h"

namespace ingot {

/// Sets Plan::lanes, and that of each body. Branches cannot share memory, so they must save time and cost little.
void open_lanes(Plan& plan, const Bindings& typical, const Microseconds& estimate);

}  // namespace ingot
