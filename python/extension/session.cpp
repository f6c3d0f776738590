#include "session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace ingot::python {
namespace {

constexpr std::size_t kMostKnownShapes = 1024;

nb::dict export_all(const Tensors& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[nb::cast(name)] = export_tensor(tensor);
  return arrays;
}

// The context holds what is bound until the next run. It must not hold arrays: letting go of them takes the GIL.
Tensor unowned(const Tensor& tensor) {
  return Tensor::borrow(tensor.data(), tensor.dtype(), tensor.shape(), tensor.device());
}

[[noreturn]] void refuse_output(const std::string& name, const std::string& problem) {
  throw Error(ErrorCode::invalid_argument, "the output '" + name + "' " + problem);
}

bool has_right_names(const Engine& engine, const Tensors& inputs) {
  return inputs.size() == engine.inputs().size() &&
         std::ranges::all_of(engine.inputs(), [&](const TensorInfo& input) { return inputs.contains(input.name); });
}

void bind_inputs(Context& context, const Engine& engine, const Tensors& inputs) {
  if (!has_right_names(engine, inputs)) context.run(inputs);  // Which throws, and says what is wrong.
  for (const auto& [name, tensor] : inputs) {
    const bool needs_upload = tensor.device() == Device::cpu() && engine.device() != Device::cpu();
    context.bind(name, needs_upload ? tensor.to(engine.device()) : unowned(tensor));
  }
}

}  // namespace

Session::Session(const Engine& engine, const ContextOptions& options)
    : engine_(engine), options_(options), caches_(engine.caches(options.profile)), context_(engine.context(options)) {}

Session::Feed Session::feed_of(const nb::dict& arrays, const Lengths& lengths) const {
  Feed feed{tensors_of(arrays), {}};
  if (lengths.empty()) return feed;
  for (const CacheInfo& cache : caches_) {
    Tensor& past = feed.inputs.at(cache.past);
    Extents shape = past.shape();
    shape.at(cache.axis) = lengths.at(cache.past);
    feed.rooms[cache.present] = past;
    past = Tensor::borrow(past.data(), past.dtype(), shape, past.device(), std::make_shared<Tensor>(past));
  }
  return feed;
}

Session::Shapes Session::output_shapes(const Tensors& inputs) {
  std::vector<Extents> key;
  for (const auto& [name, tensor] : inputs) key.push_back(tensor.shape());
  if (const auto known = known_shapes_.find(key); known != known_shapes_.end()) return known->second;

  Shapes shapes = without_gil([&] {
    const std::lock_guard lock(mutex_);
    bind_inputs(context_, engine_, inputs);  // For its checks.
    std::map<std::string, Extents> given;
    for (const auto& [name, tensor] : inputs) given[name] = tensor.shape();
    Shapes found;
    for (const ShapeRange& range : engine_.output_shapes(given)) {
      const bool is_input = inputs.contains(engine_.outputs()[found.size()].name);
      found.push_back(range.min == range.max && !is_input ? std::optional(range.min) : std::nullopt);
    }
    return found;
  });
  if (known_shapes_.size() == kMostKnownShapes) known_shapes_.clear();
  return known_shapes_[key] = std::move(shapes);
}

Tensors Session::launch(const Feed& feed, const Destinations& destinations, const Stream& stream, bool wait) {
  const std::lock_guard lock(mutex_);
  const std::span<const TensorInfo> outputs = engine_.outputs();
  context_.check();
  bind_inputs(context_, engine_, feed.inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    destinations[i] ? context_.bind(outputs[i].name, unowned(*destinations[i])) : context_.unbind(outputs[i].name);
  for (const CacheInfo& cache : caches_) {
    if (const auto room = feed.rooms.find(cache.present); room != feed.rooms.end())
      context_.bind_cache(cache.past, unowned(room->second), feed.inputs.at(cache.past).shape()[cache.axis]);
  }
  context_.enqueue(stream);
  if (wait) context_.wait();

  Tensors copies;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (destinations[i] || feed.rooms.contains(outputs[i].name)) continue;
    const Tensor output = context_.output(outputs[i].name);
    (copies[outputs[i].name] = Tensor(output.dtype(), output.shape(), output.device())).copy_from(output, stream);
  }
  if (!copies.empty()) stream.synchronize();
  return copies;
}

nb::dict Session::run(const nb::dict& arrays, const Lengths& lengths) {
  const Feed feed = feed_of(arrays, lengths);
  const Tensors& inputs = feed.inputs;
  const Device device = engine_.device();
  if (std::ranges::none_of(inputs, [&](const auto& input) { return input.second.device() == device; })) {
    return export_all(without_gil([&] {
      const std::lock_guard lock(mutex_);
      return context_.run(inputs);
    }));
  }
  const Shapes shapes = output_shapes(inputs);
  return export_all(without_gil([&] {
    Destinations destinations(shapes.size());
    Tensors outputs;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const TensorInfo& output = engine_.outputs()[i];
      if (shapes[i] && !feed.rooms.contains(output.name))
        destinations[i] = outputs[output.name] = Tensor(output.dtype, *shapes[i], device);
    }
    // DLPack has ordered the inputs before the default stream.
    outputs.merge(launch(feed, destinations, Stream::borrow(device, nullptr), true));
    return outputs;
  }));
}

nb::dict Session::enqueue(const nb::dict& arrays, const Lengths& lengths, std::uintptr_t stream,
                          const nb::callable& allocate) {
  const Feed feed = feed_of(arrays, lengths);
  const Shapes shapes = output_shapes(feed.inputs);
  Destinations destinations(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const auto& [name, dtype, declared] = engine_.outputs()[i];
    if (shapes[i] && !feed.rooms.contains(name))
      destinations[i] = view_of(import_array(allocate(name, *shapes[i], type_name(dtype)), name), name);
  }
  return export_all(without_gil([&] {
    return launch(feed, destinations, Stream::borrow(engine_.device(), reinterpret_cast<void*>(stream)), false);
  }));
}

nb::dict Session::enqueue_into(const nb::dict& arrays, std::uintptr_t stream, const nb::dict& outputs) {
  const Feed feed = feed_of(arrays, {});
  Tensors given = tensors_of(outputs);
  const Shapes shapes = output_shapes(feed.inputs);
  Destinations destinations(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const std::string& name = engine_.outputs()[i].name;
    const auto entry = given.extract(name);
    if (!shapes[i] && !entry) continue;
    if (!shapes[i]) refuse_output(name, "has a size that only a run finds, or an input's name, so it must be left out");
    if (!entry || entry.mapped().shape() != *shapes[i])
      refuse_output(name, std::string("needs an array of shape ") + nb::repr(nb::cast(*shapes[i])).c_str());
    destinations[i] = entry.mapped();
  }
  if (!given.empty()) refuse_output(given.begin()->first, "is not in the model");
  return export_all(without_gil([&] {
    return launch(feed, destinations, Stream::borrow(engine_.device(), reinterpret_cast<void*>(stream)), false);
  }));
}

void Session::wait() {
  const std::lock_guard lock(mutex_);
  context_.wait();
}

std::vector<StepTiming> Session::profile(const nb::dict& arrays) const {
  const Tensors inputs = tensors_of(arrays);
  return without_gil([&] {
    Context context = engine_.context(options_);
    bind_inputs(context, engine_, inputs);
    return context.profile(Stream::borrow(engine_.device(), nullptr));
  });
}

std::size_t Session::memory_bytes() {
  const std::lock_guard lock(mutex_);
  return context_.memory_bytes();
}

}  // namespace ingot::python
