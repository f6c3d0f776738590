// The list of kernel families, and which of their candidates are worth timing.
#pragma once

#include "cuda/tactics/family.h"

namespace ingot::cuda {

std::span<const Family* const> families();
/// Throws if no family has the tactic's name.
const Family& family_of(const Tactic& tactic);

/// False if INGOT_TACTICS lists others.
bool may_choose(const Family& family);
/// As Backend::estimate.
double estimate_best(const Task& task, const Bindings& typical, const Target& target);
/// As Backend::tactics. If INGOT_TACTICS lists families, with commas, the others run only what those cannot.
std::vector<Tactic> choose_tactics(const Task& task, const Bindings& typical, int effort, const Target& target);

}  // namespace ingot::cuda
