#pragma once

#include <string>
#include <vector>

namespace ingot {

/// Appends those of `more` that are new, up to a limit.
void merge_origins(std::vector<std::string>& origins, const std::vector<std::string>& more);

}  // namespace ingot
