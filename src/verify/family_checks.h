// The self-test: every family of a back end's kernels, against the reference evaluator.
#pragma once

#include "ingot/self_test.h"
#include "plan/backend.h"

namespace ingot {

/// For each task of sample_layers(), the best guess of every family that can run it. They have no code yet.
std::vector<Routine> routines_to_check(const Backend& backend, const Target& target);

/// As self_test().
std::vector<FamilyCheck> check_families(const Backend& backend, Executor& executor);

}  // namespace ingot
