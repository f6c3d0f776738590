// Between convolutions, memory is what limits the speed, so residuals, pools and concatenations read the codes too. A
// transformer's residuals have outliers that 8 bits would not hold.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace ingot::passes {

struct Coding {
  DType dtype;
  float range;
};

/// By node: how its result is quantised, if every reader is to have the codes. Tensors that max pools, slices and
/// concatenations join get one coding, so that the codes pass through those. `layers` has what each layer would choose.
std::vector<std::optional<Coding>> shared_codings(const Graph& graph, const std::map<int, Coding>& layers);

}  // namespace ingot::passes
