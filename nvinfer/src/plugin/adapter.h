// One face for TensorRT's generations of plugins, in the terms of Ingot's own interface.
#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "ingot/plugin.h"
#include "values.h"

namespace ingot::nv {

class Adapter {
 public:
  virtual ~Adapter() = default;

  virtual std::string name() const = 0;
  virtual std::string version() const = 0;
  virtual int output_count() const = 0;
  virtual std::unique_ptr<Adapter> clone() const = 0;

  /// Agrees on types, gives the outputs their shapes, and configures the plugin. Returns what restore() needs.
  virtual nlohmann::json describe(ingot_node& node) = 0;

  /// Called once, before the other two.
  virtual void attach() = 0;
  /// Returns the bytes of workspace that it needs.
  virtual std::size_t prepare(const ingot_operands& operands) = 0;
  virtual void run(void* const* inputs, void* const* outputs, void* workspace, cudaStream_t stream) = 0;
};

/// These own the plugin, and throw if it is null.
std::unique_ptr<Adapter> adapt(IPluginV2* plugin);
std::unique_ptr<Adapter> adapt(IPluginV3* plugin);
/// From the result of describe().
std::unique_ptr<Adapter> restore(IPluginCreator& creator, const nlohmann::json& saved);
std::unique_ptr<Adapter> restore(IPluginCreatorV3One& creator, const nlohmann::json& saved);
IPluginV2& plugin_v2(Adapter& adapter);
IPluginV3& plugin_v3(Adapter& adapter);

// ---- What the generations share

/// Throws unless the status that `function` returned is zero.
void check_status(int status, const char* function);
/// The inputs, then the outputs. With `without_batch`, each loses its first dimension.
std::vector<PluginTensorDesc> descriptors(const ingot_operands& operands, bool without_batch = false);
ingot_operands operands_of(const ingot_node& node);
/// A dimension that is still dynamic has 1 as its least, typical and greatest size.
std::vector<DynamicPluginTensorDesc> with_ranges(std::span<const PluginTensorDesc> descriptors);
std::vector<DataType> input_types(const ingot_node& node);
/// Tries the model's own types for the inputs, then FP32, then FP16. `accepts` sets the types of the outputs.
void agree_on_types(ingot_node& node, const std::function<bool()>& accepts);
/// `shapes` is given the inputs' dimensions, and fills in the outputs'.
void compute_shapes(ingot_node& node, const std::function<void(const DimsExprs*, DimsExprs*, IExprBuilder&)>& shapes);

}  // namespace ingot::nv
