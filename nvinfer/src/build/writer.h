// Writes one layer as ONNX nodes.
#pragma once

#include <onnx/defs/attr_proto_util.h>

#include <set>
#include <string>
#include <vector>

#include "build/graph.h"
#include "common/declare.h"

namespace ingot::nv {

struct ModelDraft {
  onnx::ModelProto& model;
  bool is_sketch;  ///< It then has inputs in place of large weights.
  std::set<std::string> weights_names;
};

/// Adds the layer to the model as a function of its own, whose opset need not be that of a parsed model. Returns the
/// node that calls it.
onnx::NodeProto write_layer(const Layer& layer, ModelDraft& draft);

using Name = std::string;
using Names = std::vector<Name>;

struct Attribute {
  template <class T>
  Attribute(const char* name, const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      proto = onnx::MakeAttribute(name, static_cast<std::int64_t>(value));
    } else if constexpr (std::is_convertible_v<T, std::string>) {
      proto = onnx::MakeAttribute(name, std::string(value));
    } else {
      proto = onnx::MakeAttribute(name, value);
    }
  }
  onnx::AttributeProto proto;
};

class Writer {
 public:
  static constexpr int kOpset = 24;
  static constexpr const char* kDomain = "nvinfer";

  Writer(const Layer& written, ModelDraft& draft);

  const Layer& layer;
  const nvinfer1::detail::LayerSettings& s;
  const int batch_axes;  ///< How many axes come before those that the user counts.
  onnx::FunctionProto function;

  bool has(int input) const { return input < std::ssize(layer.inputs) && layer.inputs[input] != nullptr; }
  Name in(int input) const;
  const Extents& shape(int input = 0) const;
  int rank(int input = 0) const { return static_cast<int>(shape(input).size()); }
  DType dtype(int input = 0) const;
  /// The axes of the user's mask.
  Extents axes(std::uint32_t mask) const;
  /// The one axis of the layer's mask.
  std::int64_t only_axis() const;
  int axis(int users) const { return users < 0 ? users : users + batch_axes; }
  /// The user's dimensions, after `batch` if there is an implicit one.
  Extents with_batch(const Dims& dims, std::int64_t batch) const;

  Names ops(const std::string& type, const Names& inputs, const std::vector<Attribute>& attributes, int results);
  Name op(const std::string& type, const Names& inputs, const std::vector<Attribute>& attributes = {}) {
    return ops(type, inputs, attributes, 1)[0];
  }
  /// Of an operator in kDomain, or of a plugin.
  Names own_ops(const std::string& type, const Names& inputs, const std::vector<Attribute>& attributes, int results);
  /// `x`, of this rank, with one axis moved.
  Name moved(const Name& x, int rank, int from, int to);
  Name cast(const Name& x, DType to) { return op("Cast", {x}, {{"to", to}}); }
  /// An input in the type of another, since TensorRT lets them differ. Throws rather than round floats to integers.
  Name in_like(int input, int other = 0);
  /// An input that is repeated along the implicit batch if it is a constant.
  Name batched(int input, const Name& value);
  Name ints(const Extents& values) { return op("Constant", {}, {{"value_ints", values}}); }
  Name integer(std::int64_t value) { return op("Constant", {}, {{"value_int", value}}); }
  /// The dimensions of `x` from `start` up to `end`.
  Name extents(const Name& x, int start, int end) { return op("Shape", {x}, {{"start", start}, {"end", end}}); }
  /// A scalar in the type of input 0.
  Name number(float value) { return cast(op("Constant", {}, {{"value_float", value}}), dtype()); }
  Name weights(const Weights& values, const Extents& shape, WeightsRole role);

 private:
  const NetworkTensor& tensor(int input) const;

  ModelDraft& draft_;
};

/// The rules for each kind of layer. They return the layer's results.
Names write_arithmetic(Writer& w);
Names write_window(Writer& w);
Names write_movement(Writer& w);
Name write_slice(Writer& w);
Name write_gather(Writer& w);
Names write_plugin(Writer& w);
Names write_sequence(Writer& w);
Name write_fill(Writer& w);
Names write_suppression(Writer& w);
Name write_transformer(Writer& w);

/// The entry for one of the layer's enumerations.
template <std::size_t N>
const char* pick(const char* const (&names)[N], int value) {
  if (value < 0 || value >= static_cast<int>(N)) fail("{} is not one of its modes or operations", value);
  return names[value];
}

}  // namespace ingot::nv
