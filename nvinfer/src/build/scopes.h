// Loops and conditionals: their boundaries, the shapes that cross those, and which layers lie inside.
#pragma once

#include <set>

#include "build/graph.h"

namespace ingot::nv {

ILoop* add_loop(Graph& graph);
IIfConditional* add_conditional(Graph& graph);

/// Whether it is a boundary by which values leave.
bool is_exit(const Layer& layer);
/// The layers that depend on what enters the scope, short of its exits.
std::set<const Layer*> members_of(const Graph& graph, const Scope& scope);
TensorInfo boundary_output(const Layer& boundary);

}  // namespace ingot::nv
