#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace ingot {

/// Appends those of `more` that are new, up to a limit.
void merge_origins(std::vector<std::string>& origins, const std::vector<std::string>& more);
/// Whether the node stands for any of these ONNX nodes, whose names are sorted.
bool stands_for_any(const Node& node, std::span<const std::string> names);
/// The first few of some ONNX nodes, in quotes.
std::string summary(std::span<const std::string> origins);

}  // namespace ingot
