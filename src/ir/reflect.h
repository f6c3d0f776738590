// What follows from walking the fields of the IR's plain structs: map_exprs() and these keys.
#pragma once

#include <string>

#include "ir/task.h"

namespace ingot {

/// Short keys that are equal for equal work. A node's leaves out its origins, and knows a large constant by its
/// address.
std::string key_of(const Node& node);
std::string key_of(const Instruction& instruction);

}  // namespace ingot
