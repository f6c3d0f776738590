#pragma once

#include "onnx/rule/node_context.h"
#include "plugin/profile_sizes.h"

namespace ingot::importer {

/// The rule for a node that a plugin implements.
Items apply_plugin(Region& region, const std::string& op, const NodeContext::Definition& node,
                   const ProfileSizes& sizes = {});

}  // namespace ingot::importer
