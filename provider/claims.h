#pragma once

#include "model.h"
#include "options.h"

namespace ingot::provider {

/// The nodes that Ingot can import, in groups that can each be one engine. `explain` is told why others are left.
std::vector<Nodes> claim(Ort::ConstGraph graph, const Options& options,
                         const std::function<void(const std::string&)>& explain);

}  // namespace ingot::provider
