#pragma once

#include "ir/graph.h"

namespace ingot {

/// Whether it is proved that, in a run that succeeds on inputs with equally many rows along their first axes, each row
/// of every output is what that row would give alone. Whatever cannot be proved gives false.
bool rows_are_independent(const Graph& graph);

}  // namespace ingot
