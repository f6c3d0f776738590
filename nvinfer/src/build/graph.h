// The tensors and layers of a network.
#pragma once

#include <onnx/onnx_pb.h>

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "common/facts.h"
#include "plugin/adapter.h"

namespace ingot::nv {

struct Graph;
struct Layer;

struct NetworkTensor final : ITensor {
  NetworkTensor(Graph& owner, std::string unique) : graph(owner), key(unique), name(std::move(unique)) {}

  /// Its type and shape, an implicit batch included. Throws if the layers before it do not fit together.
  const TensorInfo& info() const;
  /// As an input or output: its format, and its name in the engine.
  Format format() const;
  std::string port() const { return Facts::port_name(name, format()); }

  void setName(const char* text) noexcept override;
  const char* getName() const noexcept override { return name.c_str(); }
  void setDimensions(const Dims& dimensions) noexcept override;
  Dims getDimensions() const noexcept override;
  void setType(DataType type) noexcept override;
  DataType getType() const noexcept override;
  bool isNetworkInput() const noexcept override;
  bool isNetworkOutput() const noexcept override;
  void setAllowedFormats(TensorFormats allowed) noexcept override { formats = allowed; }
  TensorFormats getAllowedFormats() const noexcept override { return formats; }
  void setDimensionName(int index, const char* text) noexcept override;
  const char* getDimensionName(int index) const noexcept override;

  Graph& graph;
  const std::string key;  ///< What ONNX nodes call it, whatever the user renames it to.
  std::string name;
  Layer* producer = nullptr;           ///< Null for an input or a parsed model's weights.
  std::optional<TensorInfo> declared;  ///< Of those. Without an implicit batch.
  std::map<int, std::string> dimension_names;
  std::optional<DType> io_type;
  TensorFormats formats = 1;
  bool is_shape_output = false, is_debug = false;
  mutable std::optional<TensorInfo> inferred;
};

/// A loop or a conditional.
struct Scope {
  virtual ~Scope() = default;
  /// The name of a loop's trip number.
  std::string trip() const { return key + " trip"; }

  std::string key, name;
  bool is_loop = false;
  std::vector<Layer*> boundaries;
};

/// What every kind of ILayer holds.
struct Layer {
  /// For settings whose default depends on the rank of the first input.
  static constexpr int kDefaultAxis = INT32_MIN;

  virtual ~Layer() = default;
  virtual ILayer& view() = 0;
  /// The settings with that default worked out.
  const nvinfer1::detail::LayerSettings& resolved() const;
  /// What the user asked of the first output.
  std::optional<DataType> output_type() const {
    return output_types.contains(0) ? std::optional(output_types.at(0)) : std::nullopt;
  }

  Graph* graph = nullptr;
  LayerType type{};
  std::string name, metadata;
  std::vector<NetworkTensor*> inputs, outputs;  ///< An optional one that is left out is null.
  mutable nvinfer1::detail::LayerSettings values;
  std::optional<DataType> precision;
  std::map<int, DataType> output_types;
  std::string words;       ///< An equation or a message.
  Scope* scope = nullptr;  ///< Of a boundary.
  std::shared_ptr<Adapter> plugin;
  std::int64_t ticket = 0;
  std::optional<onnx::NodeProto> node;  ///< If it was parsed.
};

/// Weights are the same if their memory, type and count are.
using WeightsKey = std::tuple<const void*, DataType, std::int64_t>;
inline WeightsKey key_of(const Weights& weights) { return {weights.values, weights.type, weights.count}; }

struct Graph {
  NetworkTensor& add_tensor(std::string key) { return tensors.emplace_back(*this, std::move(key)); }
  /// Of the kind of ILayer that belongs to `type`, with no outputs yet.
  Layer& add_layer(LayerType type, std::vector<NetworkTensor*> operands);
  /// The same for a program, with new outputs. Throws unless the operands are this graph's.
  Layer& add(LayerType type, const std::vector<ITensor*>& operands, const nvinfer1::detail::LayerSettings& settings,
             int results);
  NetworkTensor* own(const ITensor* tensor) const;
  std::string fresh_key() const { return fmt::format("(Unnamed Tensor {})", tensors.size()); }
  /// Drops what was inferred from this layer's results, or from anything.
  void forget_shapes(const Layer* changed = nullptr);
  /// 1 with an implicit batch, and otherwise 0.
  int batch_axes() const { return has_implicit_batch ? 1 : 0; }

  INetworkDefinition* network = nullptr;
  std::string name;
  bool has_implicit_batch = false;
  std::deque<NetworkTensor> tensors;
  std::vector<std::unique_ptr<Layer>> layers;
  std::vector<std::unique_ptr<Scope>> scopes;
  std::vector<NetworkTensor*> inputs, outputs;
  std::map<WeightsKey, std::string> weights_names;
  /// A parsed model without its nodes, inputs and outputs, and where it came from.
  std::optional<onnx::ModelProto> parsed;
  std::filesystem::path file;
  std::string refusal;  ///< Why it cannot be built, if a call that has no result has failed.
};

}  // namespace ingot::nv
