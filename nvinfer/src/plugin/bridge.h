// Serves Ingot's own plugin interface from the registry, and from plugins that were added to a network as objects.
#pragma once

#include <memory>

#include "plugin/adapter.h"

namespace ingot::nv {

void connect_plugins();

/// model_info(), without configuring plugins: only a build knows the sizes that they are to be told.
ModelInfo describe_model(const Onnx& onnx);

/// The attribute by which a node names a plugin object.
inline constexpr const char* kTicketAttribute = "ingot_ticket";
/// The positions of the inputs whose values are shapes, as TensorRT's parser knows them.
inline constexpr const char* kShapeInputsAttribute = "tensorrt_plugin_shape_input_indices";
/// Valid for as long as the plugin lives.
std::int64_t ticket_for(const std::shared_ptr<Adapter>& plugin);

}  // namespace ingot::nv
