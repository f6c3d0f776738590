#pragma once

#include "ingot/options.h"
#include "plan/backend.h"
#include "tune/timing_cache.h"

namespace ingot {

inline constexpr int kMaxEffort = 5;

/// Chooses and compiles a tactic for every routine of `plan` and of the plans inside it, and adds their bypasses.
///
/// With an executor and an effort above 0, every kernel that is kept has been checked against the reference evaluator,
/// and rivals are timed at `typical`. Otherwise the first that compiles is taken. On a GPU, a wide profile is also
/// tuned at further sizes, whose winners become variants, and close rivals meet again in the whole plan.
///
/// `cache` takes the place of the one that the options name.
///
/// As an aid to testing, INGOT_TACTICS may list kernel families, separated by commas, to prefer wherever they are
/// offered.
void tune(Plan& plan, const Bindings& typical, const BuildOptions& options, const Backend& backend,
          const Target& target, Executor* executor, TimingCache* cache = nullptr);

}  // namespace ingot
