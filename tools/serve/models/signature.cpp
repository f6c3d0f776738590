#include "serve/models/signature.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "serve/core/datatypes.h"
#include "serve/core/refusal.h"
#include "serve/core/text_file.h"

namespace ingot_tools::serve {
namespace {

using ingot::Extents;

/// The free sizes of `sizes`, which has the form `from`, take the free places of `to` in order.
Extents reshaped(const Extents& sizes, const Extents& from, Extents to) {
  if (from == to) return sizes;
  auto place = to.begin();
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] < 0) *(place = std::find(place, to.end(), -1)) = sizes[axis];
  }
  return to;
}

/// The product of each run of fixed sizes between free ones. A reshape must keep them all.
std::vector<double> fixed_runs(const Extents& shape) {
  std::vector<double> runs{1};
  for (const std::int64_t size : shape) size < 0 ? runs.push_back(1) : void(runs.back() *= size);
  return runs;
}

template <class Tensors>
std::size_t place_of(const Tensors& tensors, std::string_view name, std::string_view role) {
  const auto names = std::views::transform(tensors, [](const auto& tensor) { return std::string_view(tensor.name); });
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  fail("{0} is not an {1}. The {1}s are {2}", excerpt(name), role, names);
}

inference::DataType config_type_of(const ingot::TensorInfo& tensor) {
  inference::DataType type{};
  if (inference::DataType_Parse(fmt::format("TYPE_{}", datatype_of(tensor.dtype)), &type)) return type;
  fail("{:?} is {}, which cannot be served. Build with other I/O formats", tensor.name, name_of(tensor.dtype));
}

template <class Entry>
void describe(Entry& entry, const ingot::TensorInfo& tensor, bool is_batched) {
  entry.set_name(tensor.name);
  entry.set_data_type(config_type_of(tensor));
  entry.mutable_dims()->Assign(tensor.shape.begin() + (is_batched && !tensor.shape.empty()), tensor.shape.end());
  if (is_batched && entry.dims().empty()) {  // Triton gives every row a shape.
    entry.add_dims(1);
    entry.mutable_reshape();
  }
}

template <class Entry>
Port port_of(Entry& entry, const ingot::TensorInfo& tensor, std::int64_t max_batch_size) {
  const bool is_batched = max_batch_size > 0;
  if (entry.data_type() != inference::TYPE_INVALID && entry.data_type() != config_type_of(tensor)) {
    fail("the data_type of {:?} is {}, but the model's is {}", tensor.name, DataType_Name(entry.data_type()),
         DataType_Name(config_type_of(tensor)));
  }
  if (entry.dims().empty() && !entry.has_reshape()) describe(entry, tensor, is_batched);
  entry.set_data_type(config_type_of(tensor));

  const auto whole = [&](const auto& dims) {
    Extents shape(is_batched ? 1 : 0, -1);
    shape.insert(shape.end(), dims.begin(), dims.end());
    return shape;
  };
  Port port{tensor.name, tensor.dtype, whole(entry.dims())};
  port.engine_shape = entry.has_reshape() ? whole(entry.reshape().shape()) : port.shape;
  const auto agree = [](std::int64_t a, std::int64_t b) { return a >= -1 && (a == -1 || b < 0 || a == b); };
  if (!std::ranges::equal(port.engine_shape, tensor.shape, agree) ||
      (is_batched && tensor.shape[0] >= 0 && max_batch_size * tensor.shape[0] != 1)) {
    fail("its dims and a max_batch_size of {} make {:?} {}, but the model's is {}", max_batch_size, tensor.name,
         port.engine_shape, tensor.shape);
  }
  if (fixed_runs(port.shape) != fixed_runs(port.engine_shape))
    fail("the reshape of {:?} cannot turn {} into {}", tensor.name, port.shape, port.engine_shape);
  return port;
}

template <class Entries>
std::vector<Port> ports_of(Entries& entries, std::span<const ingot::TensorInfo> tensors, std::string_view role,
                           std::int64_t max_batch_size) {
  std::vector<Port> ports;
  for (auto& entry : entries) {
    if (std::ranges::count(ports, entry.name(), &Port::name) > 0) fail("{} {:?} is given twice", role, entry.name());
    ports.push_back(port_of(entry, tensors[place_of(tensors, entry.name(), role)], max_batch_size));
  }
  return ports;
}

}  // namespace

Extents Port::to_engine(const Extents& given) const { return reshaped(given, shape, engine_shape); }

Extents Port::from_engine(const Extents& made) const {
  const auto agree = [](std::int64_t size, std::int64_t declared) { return declared < 0 || size == declared; };
  if (!std::ranges::equal(made, engine_shape, agree))
    refuse(Status::failed, "the model made {:?} {}, but its configuration says {}", name, made, engine_shape);
  return reshaped(made, engine_shape, shape);
}

Signature Signature::of(const ingot::Engine& engine, ModelConfig& config, const std::filesystem::path& folder) {
  for (const ingot::TensorInfo& input : engine.inputs()) {
    if (std::ranges::count(config.input(), input.name, &ModelConfig::Input::name) == 0)
      config.add_input()->set_name(input.name);
  }
  if (config.output().empty()) {
    for (const ingot::TensorInfo& output : engine.outputs()) config.add_output()->set_name(output.name);
  }
  Signature signature{ports_of(*config.mutable_input(), engine.inputs(), "input", config.max_batch_size()),
                      ports_of(*config.mutable_output(), engine.outputs(), "output", config.max_batch_size()),
                      config.max_batch_size()};
  for (int i = 0; i < config.output_size(); ++i) {
    if (const std::string& file = config.output(i).label_filename(); !file.empty())
      signature.outputs[i].labels = read_lines(folder / file);
  }
  return signature;
}

std::size_t Signature::input(std::string_view name) const { return place_of(inputs, name, "input"); }
std::size_t Signature::output(std::string_view name) const { return place_of(outputs, name, "output"); }

}  // namespace ingot_tools::serve
