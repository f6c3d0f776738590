// Which of the families' candidates are worth timing.
#pragma once

#include "cuda/select/families.h"

namespace ingot::cuda {

/// False if INGOT_TACTICS lists only families that run no pairs.
bool may_pair();
/// As Backend::estimate.
double estimate_best(const Task& task, const Bindings& typical, const Target& target);
/// As Backend::tactics. If INGOT_TACTICS lists families, with commas, the others run only what those cannot.
std::vector<Tactic> choose_tactics(const Task& task, const Bindings& typical, int effort, const Target& target);
/// As in Backend.
Expr when_to_bypass(const Task& bypass, const Target& target);

}  // namespace ingot::cuda
