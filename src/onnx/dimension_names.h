#pragma once

#include <onnx/onnx_pb.h>

#include <set>
#include <span>

#include "ingot/model.h"
#include "ingot/options.h"

namespace ingot::importer {

struct DeclaredInput {
  TensorInfo info;  ///< For a sequence, that of each item.
  std::vector<std::string> dimension_names;
  bool is_sequence = false;
};

/// The names that promise equal sizes. Exporters also use a name just to say "dynamic", as in an image of
/// [batch, 3, size, size] that need not be square, so a name counts only where it ties one input to another. Dimensions
/// that share a name but plainly not a size are renamed.
std::set<std::string> tie_dimensions(std::span<DeclaredInput> inputs, const onnx::GraphProto& graph,
                                     std::span<const Profile> profiles);

}  // namespace ingot::importer
