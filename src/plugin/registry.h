#pragma once

#include <optional>
#include <string>

#include "ingot/plugin.h"
#include "ir/graph.h"

namespace ingot {

void register_plugin(const ingot_plugin& plugin);
std::optional<ingot_plugin> find_plugin(const std::string& op);
/// Throws, saying how to load one, if there is none.
ingot_plugin plugin_for(const std::string& op);

/// The operators that the graph, and those nested in it, leave to plugins.
std::vector<std::string> plugin_ops(const Graph& graph);

}  // namespace ingot
