#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace ingot {

/// The ONNX nodes that the graph stands for, sorted.
std::vector<std::string> node_names(const Graph& graph);
/// The sorted names of the ONNX nodes that match any of the patterns, in which * stands for any text. Throws
/// ErrorCode::invalid_argument for a pattern that matches none.
std::vector<std::string> matching_nodes(const Graph& graph, std::span<const std::string> patterns);

}  // namespace ingot
