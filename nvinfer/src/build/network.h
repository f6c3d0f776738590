#pragma once

#include <memory>

#include "build/graph.h"

namespace ingot::nv {

/// `max_batch` is the builder's, and 0 until the user sets it.
INetworkDefinition* make_network(IBuilder& builder, NetworkDefinitionCreationFlags flags, int major,
                                 std::shared_ptr<const int> max_batch);
/// Shared, so that a parser may outlive its network.
std::shared_ptr<Graph> graph_of(const INetworkDefinition& network);

}  // namespace ingot::nv
