// A pair may keep only every nth pixel of its first result, if strided convolutions are all that else read it. Its last
// output is then those pixels, in the places that they would have had.
#pragma once

#include "ir/task.h"

namespace ingot {

/// Every `steps[axis]`th element of an operand.
Operand thinned(Operand operand, const Ints& steps);
/// The steps between the elements that a pair keeps.
Ints kept_steps(const Task& pair);

}  // namespace ingot
