#include "build/graph.h"

#include <algorithm>

#include "build/model.h"

namespace ingot::nv {

const TensorInfo& NetworkTensor::info() const {
  if (inferred) return *inferred;
  if (declared) {
    inferred = declared;
    if (graph.has_implicit_batch) inferred->shape.insert(inferred->shape.begin(), -1);
  } else {
    infer_outputs(*producer);
  }
  if (!inferred) fail("'{}' is not a tensor", name);
  return *inferred;
}

Format NetworkTensor::format() const {
  if ((formats & 1) != 0) return {};
  for (const Format& candidate : Format::all_for(info().shape)) {
    if ((formats >> static_cast<int>(candidate.kind) & 1) != 0) return candidate;
  }
  fail("'{}' allows no format that it can have. All but kLINEAR need fixed channels, and the DLA's do not exist", name);
}

void NetworkTensor::setName(const char* text) noexcept {
  guarded("setName", [&] { name = text_of(text); });
}

void NetworkTensor::setDimensions(const Dims& dimensions) noexcept {
  guarded("setDimensions", [&] {
    if (!isNetworkInput()) fail("'{}' is not an input of the network", name);
    declared->shape = extents_of(dimensions);
    graph.forget_shapes();
  });
}

Dims NetworkTensor::getDimensions() const noexcept {
  return guarded("getDimensions", [&] {
    return dims_of(std::span(info().shape).subspan(info().shape.empty() ? 0 : graph.batch_axes()));
  });
}

void NetworkTensor::setType(DataType type) noexcept {
  guarded("setType", [&] {
    io_type = dtype_of(type);
    // Floats only change how they are stored. Converting to or from integers would change the values.
    const bool retypes = isNetworkInput() && !graph.parsed && type != DataType::kINT8 &&
                         (!is_real(declared->dtype) || type == DataType::kINT32 || type == DataType::kINT64);
    if (!retypes) return;
    declared->dtype = *io_type;
    graph.forget_shapes();
  });
}

DataType NetworkTensor::getType() const noexcept {
  return guarded("getType", [&] {
    const DType dtype = io_type ? *io_type : info().dtype;
    return data_type_of(NV_TENSORRT_MAJOR < 10 && dtype == DType::i64 ? DType::i32 : dtype);
  });
}

bool NetworkTensor::isNetworkInput() const noexcept { return std::ranges::count(graph.inputs, this) > 0; }
bool NetworkTensor::isNetworkOutput() const noexcept { return std::ranges::count(graph.outputs, this) > 0; }

void NetworkTensor::setDimensionName(int index, const char* text) noexcept {
  dimension_names[index] = text != nullptr ? text : "";
}

const char* NetworkTensor::getDimensionName(int index) const noexcept {
  const auto found = dimension_names.find(index);
  return found == dimension_names.end() || found->second.empty() ? nullptr : found->second.c_str();
}

const nvinfer1::detail::LayerSettings& Layer::resolved() const {
  if (values.axis != kDefaultAxis) return values;
  const int rank = static_cast<int>(inputs.at(0)->info().shape.size()) - graph->batch_axes();
  values.axis = std::max(rank - 3, 0);
  if (values.axes == 0) values.axes = 1U << values.axis;
  return values;
}

NetworkTensor* Graph::own(const ITensor* tensor) const {
  auto* own = const_cast<NetworkTensor*>(static_cast<const NetworkTensor*>(tensor));
  if (own == nullptr || &own->graph != this) fail("a tensor is null, or belongs to another network");
  return own;
}

Layer& Graph::add(LayerType type, const std::vector<ITensor*>& operands,
                  const nvinfer1::detail::LayerSettings& settings, int results) {
  std::vector<NetworkTensor*> sources;
  for (const ITensor* operand : operands) sources.push_back(own(operand));
  Layer& layer = add_layer(type, std::move(sources));
  layer.values = settings;
  while (std::ssize(layer.outputs) < results) layer.outputs.emplace_back(&add_tensor(fresh_key()))->producer = &layer;
  return layer;
}

void Graph::forget_shapes(const Layer* changed) {
  if (changed == nullptr) {
    for (const NetworkTensor& tensor : tensors) tensor.inferred.reset();
    return;
  }
  // Nothing can have been inferred from a result that was not inferred itself.
  const auto is_inferred = [](const NetworkTensor* output) { return output != nullptr && output->inferred; };
  if (std::ranges::none_of(changed->outputs, is_inferred)) return;
  const auto is_result = [&](const NetworkTensor* input) { return input != nullptr && input->producer == changed; };
  if (std::ranges::any_of(layers, [&](const auto& layer) { return std::ranges::any_of(layer->inputs, is_result); })) {
    return forget_shapes();
  }
  for (const NetworkTensor* output : changed->outputs) {
    if (output != nullptr) output->inferred.reset();
  }
}

}  // namespace ingot::nv
