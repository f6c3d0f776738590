// The table of kernel families. A new one is a folder in families/ and a row in families.cpp.
#pragma once

#include "cuda/family/family.h"

namespace ingot::cuda {

std::span<const Family* const> families();
/// Throws if there is none.
const Family& family_named(std::string_view name);
inline const Family& family_of(const Tactic& tactic) { return family_named(tactic.kernel); }

}  // namespace ingot::cuda
