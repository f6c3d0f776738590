#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace ingot {

/// The ONNX nodes that the graph stands for, sorted.
std::vector<std::string> node_names(const Graph& graph);
/// The sorted names of the ONNX nodes that match the patterns, in which * stands for any text. A pattern that starts
/// with ! takes back what those before it matched. Throws ErrorCode::invalid_argument if any other matches nothing.
std::vector<std::string> matching_nodes(const Graph& graph, std::span<const std::string> patterns);
/// These ONNX nodes and all that they depend on. An If or a Loop is taken whole.
std::set<std::string> nodes_leading_to(const Graph& graph, const std::set<std::string>& ends);

}  // namespace ingot
