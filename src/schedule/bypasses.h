// With one token or a few, each step costs more to launch than to run, and products only stream their weights. A
// bypass is one kernel that then does the work of several steps, which stay in the plan for larger sizes.
#pragma once

#include "plan/backend.h"

namespace ingot {

/// Offers the back end each product and attention together with the steps that only prepare for it. The new routines
/// come last and have no tactics. Nested plans stay as they are.
void add_bypasses(Plan& plan, const Backend& backend, const Target& target);

}  // namespace ingot
