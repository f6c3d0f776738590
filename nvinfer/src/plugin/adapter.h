// One face for TensorRT's generations of plugins, in the terms of Ingot's own interface.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "common/formats.h"
#include "plugin/resources.h"

namespace ingot::nv {

/// For each dimension of the inputs and then the outputs: its min, opt and max. A stored engine may have none.
using Bounds = std::vector<std::vector<std::array<std::int64_t, 3>>>;
/// The max of a dimension that no profile covers.
inline constexpr std::int64_t kUnbounded = INT32_MAX;

/// The values of each shape input, as dimensions of the node.
using ShapeInputs = std::vector<Extents>;

class Adapter {
 public:
  virtual ~Adapter() = default;

  virtual std::string name() const = 0;
  virtual std::string version() const = 0;
  virtual std::string space() const = 0;
  virtual int output_count() const = 0;
  virtual std::unique_ptr<Adapter> clone() const = 0;

  /// Agrees on types and formats, and gives the outputs their shapes.
  virtual void describe(ingot_node& node, const ShapeInputs& shape_inputs) = 0;
  /// Configures the plugin for a build, after describe(). Returns what restore() needs.
  virtual nlohmann::json configure(const Bounds& bounds) = 0;

  /// Called once, before the other two, with what configure() took and gave. `resources` outlive the plugin.
  virtual void attach(Resources& resources, const Bounds& bounds, const nlohmann::json& saved) = 0;
  /// Returns the bytes of workspace that it needs.
  virtual std::size_t prepare(const ingot_operands& operands) = 0;
  virtual void run(void* const* inputs, void* const* outputs, void* workspace, cudaStream_t stream) = 0;

  /// Of the inputs and then the outputs, as describe() chose them. None if all are linear.
  std::vector<Format> formats;

 protected:
  /// From the stored shapes of a run.
  std::vector<PluginTensorDesc> running_descriptors(const ingot_operands& operands) const;

  /// Tries the model's own types for the inputs, then FP32, then FP16: first with linear operands, and then in any
  /// format. `retype` sets the outputs' types and returns the descriptors, or none if it refuses. `supports` is asked
  /// of each position in turn.
  void negotiate(ingot_node& node, const std::function<std::span<PluginTensorDesc>()>& retype,
                 const std::function<bool(int position)>& supports);
};

/// These own the plugin, and throw if it is null.
std::unique_ptr<Adapter> adapt(IPluginV2* plugin);
std::unique_ptr<Adapter> adapt(IPluginV3* plugin);
/// From the result of configure().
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
Bounds bounds_of(ingot_node& node);
bool is_bounded(const Bounds& bounds);
/// Where a dimension has no bound, a size that is known takes its place.
std::vector<DynamicPluginTensorDesc> with_ranges(std::span<const PluginTensorDesc> descriptors, const Bounds& bounds);
std::vector<DataType> input_types(const ingot_node& node);
/// `shapes` is given the inputs' dimensions followed by the shape inputs' values, and fills in the outputs' dimensions.
void compute_shapes(ingot_node& node, const ShapeInputs& shape_inputs,
                    const std::function<void(const DimsExprs*, DimsExprs*, IExprBuilder&)>& shapes);

}  // namespace ingot::nv
