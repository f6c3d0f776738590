#include "run/session.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/platform/compiler.h"
#include "common/caller.h"

namespace ingot::nv {
namespace {

bool is_known(const Extents& shape) { return std::ranges::count(shape, -1) == 0; }

bool allows(const ShapeRange& range, const Extents& shape) {
  return std::ranges::equal(range.min, shape, std::less_equal()) &&
         std::ranges::equal(shape, range.max, std::less_equal());
}

/// With -1 wherever the range leaves a choice.
Extents fixed_part(const ShapeRange& range) {
  Extents shape(range.min.size());
  std::ranges::transform(range.min, range.max, shape.begin(), [](auto a, auto b) { return a == b ? a : -1; });
  return shape;
}

std::int64_t bytes_for(DType dtype, const Extents& shape) {
  auto bytes = static_cast<std::int64_t>(size_of(dtype));
  for (const std::int64_t extent : shape) {
    if (platform::multiply_overflows(bytes, extent, bytes)) fail("the size has no bound. Use an IOutputAllocator");
  }
  return bytes;
}

}  // namespace

Session::Session(const CudaEngine& engine) : engine_(engine), device_(engine.engine().device()) {
  for (const Binding& binding : engine.bindings()) slots_.push_back({binding.shape});
  take_shapes_from_profile();
  if (!engine.engine().needs_refit()) open();
}

void Session::open() {
  const int generation = engine_.generation();
  const auto old = contexts_.find(profile_);
  if (old != contexts_.end() && old->second.generation == generation) return;
  const auto engine = std::make_shared<const Engine>(engine_.engine());
  OpenProfile fresh{generation, engine, engine->context({.profile = profile_})};
  if (memory_) fresh.context.use_memory(*memory_);
  if (old != contexts_.end() && old->second.context.was_captured()) captured_.push_back(std::move(old->second));
  contexts_.insert_or_assign(profile_, std::move(fresh));
  forget_bindings();
}

void Session::set_memory(void* memory, std::int64_t bytes) {
  if (memory == nullptr) bytes = 0;
  // Programs often set the same memory before each run, which must not wait for the last.
  if (memory_ && memory_->data() == memory && memory_->count() == bytes) return;
  const Tensor lent = Tensor::borrow(memory, DType::u8, {bytes}, device_);
  for (auto& [profile, open] : contexts_) open.context.use_memory(lent);
  memory_ = lent;
}

void Session::forget_bindings() {
  outputs_are_inferred_ = false;
  for (Slot& slot : slots_) slot.is_bound = false;
}

// A shape that the user gave stays if the profile allows it. Otherwise only what the profile fixes is known.
void Session::take_shapes_from_profile() {
  for (int index = 0; engine_.bindings()[index].is_input; ++index) {
    Slot& slot = slots_[index];
    const ShapeRange range = engine_.range_of(index, profile_);
    slot.is_given = slot.is_given && allows(range, slot.shape);
    if (!slot.is_given) slot.shape = fixed_part(range);
  }
  forget_bindings();
}

void Session::set_profile(int profile) {
  if (profile < 0 || profile >= engine_.getNbOptimizationProfiles()) {
    fail("there is no profile {}: the engine has {}", profile, engine_.getNbOptimizationProfiles());
  }
  if (std::exchange(profile_, profile) == profile) return;
  take_shapes_from_profile();
  if (!engine_.engine().needs_refit()) open();
}

void Session::set_shape(int index, const Extents& shape) {
  const Binding& binding = engine_.bindings()[index];
  if (!binding.is_input) fail("'{}' is not an input", binding.name);
  if (shape != slots_[index].shape || !is_known(shape)) {
    const ShapeRange range = engine_.range_of(index, profile_);
    if (!allows(range, shape))
      fail("'{}' cannot be {}: profile {} takes {} to {}", binding.name, shape, profile_, range.min, range.max);
    slots_[index].shape = shape;
    forget_bindings();
  }
  slots_[index].is_given = true;
}

std::vector<const char*> Session::shapeless() const {
  std::vector<const char*> names;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Binding& binding = engine_.bindings()[i];
    if (binding.is_input && !is_known(slots_[i].shape)) names.push_back(binding.label.c_str());
  }
  return names;
}

std::vector<const char*> Session::valueless() const {
  std::vector<const char*> names;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Binding& binding = engine_.bindings()[i];
    if (binding.is_shape_input && slots_[i].address == nullptr) names.push_back(binding.name.c_str());
  }
  return names;
}

std::map<std::string, Extents> Session::known_shapes() const {
  std::map<std::string, Extents> inputs;
  for (int index = 0; engine_.bindings()[index].is_input; ++index) {
    if (is_known(slots_[index].shape)) inputs[engine_.bindings()[index].name] = slots_[index].shape;
  }
  return inputs;
}

void Session::infer_outputs() const {
  if (outputs_are_inferred_) return;
  const std::map<std::string, Extents> inputs = known_shapes();
  std::vector<ShapeRange> ranges = engine_.engine().output_shapes(inputs);
  ranges.resize(ranges.size() - engine_.facts().debug_tensors.size());
  for (std::size_t index = slots_.size() - ranges.size(); const ShapeRange& range : ranges) {
    slots_[index].shape = fixed_part(range);
    slots_[index].most = range.max;
    const std::string& name = engine_.bindings()[index].name;
    slots_[index].is_copied =
        range.min != range.max || inputs.contains(name) || engine_.facts().shape_outputs.contains(name);
    ++index;
  }
  outputs_are_inferred_ = true;
  followed_values_.reset();
}

// Values on a GPU cannot be read without waiting, so what follows from those is left for a run to find.
void Session::follow_shape_inputs() const {
  if (!engine_.shape_model() || !shapeless().empty()) return;
  Tensors values;
  std::string bytes;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const Binding& binding = engine_.bindings()[index];
    const Slot& slot = slots_[index];
    if (!binding.is_shape_input) continue;
    if (slot.address == nullptr || !is_host_memory(slot.address)) return;
    const Tensor& value = values[binding.name] = Tensor::borrow(slot.address, binding.dtype, slot.shape);
    bytes.append(static_cast<const char*>(value.data()), value.bytes());
  }
  if (bytes == followed_values_) return;
  const std::vector<TensorInfo> outputs = engine_.shape_model()->outputs(known_shapes(), values);
  for (std::size_t index = slots_.size() - outputs.size(); const TensorInfo& output : outputs) {
    const Slot& slot = slots_.at(index++);
    if (!slot.is_copied) continue;
    for (std::size_t axis = 0; axis < slot.shape.size(); ++axis) {
      if (output.shape.at(axis) >= 0) slot.shape[axis] = slot.most[axis] = output.shape[axis];
    }
  }
  followed_values_ = bytes;
}

const Extents& Session::shape(int index) const {
  if (engine_.bindings()[index].is_input) return slots_[index].shape;
  infer_outputs();
  if (slots_[index].is_copied) follow_shape_inputs();
  return slots_[index].shape;
}

std::int64_t Session::most_bytes(int index) const {
  if (engine_.bindings()[index].is_input) fail("'{}' is not an output", engine_.bindings()[index].name);
  shape(index);
  return bytes_for(engine_.bindings()[index].dtype, slots_[index].most);
}

void Session::set_address(int index, void* address) {
  Slot& slot = slots_[index];
  if (std::exchange(slot.address, address) == address) return;
  slot.is_bound = false;
  slot.own_values.reset();
}

void Session::set_values(int index, const std::int32_t* values) {
  const Binding& binding = engine_.bindings()[index];
  if (!binding.is_shape_input) fail("'{}' is not a shape input. Name it in setShapeValues when building", binding.name);
  if (values == nullptr || !is_known(slots_[index].shape)) fail("'{}' needs values, and a shape first", binding.name);
  const Tensor given = Tensor::borrow(const_cast<std::int32_t*>(values), DType::i32, slots_[index].shape);
  const Tensor copy(binding.dtype, given.shape());
  std::memcpy(copy.data(), given.to(binding.dtype).data(), copy.bytes());
  set_address(index, copy.data());
  slots_[index].own_values = copy;
}

void Session::set_allocator(int index, IOutputAllocator* allocator) {
  if (engine_.bindings()[index].is_input) fail("'{}' is not an output", engine_.bindings()[index].name);
  slots_[index].allocator = allocator;
}

void Session::allocate(int index, std::size_t bytes, cudaStream_t stream) {
  constexpr std::size_t kAlignment = 256;
  const Slot& slot = slots_[index];
  const std::string& name = engine_.bindings()[index].label;
  if (slot.allocator != nullptr) {
    // Even an empty tensor asks for a byte, so that null can mean failure.
    const std::size_t wanted = std::max<std::size_t>(bytes, 1);
    void* memory = slot.allocator->reallocateOutputAsync(name.c_str(), slot.address, wanted, kAlignment, stream);
    if (memory == nullptr) fail("the output allocator of '{}' did not give {} bytes", name, wanted);
    set_address(index, memory);
  }
  if (slot.address == nullptr && bytes > 0) fail("'{}' has no address. Call setTensorAddress first", name);
}

// TensorRT takes shape inputs on the host. Any input that is small enough may be one, in a plan that was made
// elsewhere.
bool Session::needs_staging(int index) const {
  const Slot& slot = slots_[index];
  return device_ != Device::cpu() && engine_.bindings()[index].is_input && slot.address != nullptr &&
         count_of(slot.shape) <= kLongestShape && is_host_memory(slot.address);
}

void Session::bind(int index, cudaStream_t stream) {
  Slot& slot = slots_[index];
  const Binding& binding = engine_.bindings()[index];
  if (slot.is_copied || (slot.is_bound && slot.allocator == nullptr)) return;
  if (!is_known(slot.shape)) fail("'{}' has dynamic dimensions. Call setInputShape first", binding.name);
  allocate(index, bytes_for(binding.dtype, slot.shape), stream);
  const bool stages = needs_staging(index);
  if (stages && !slot.staged) slot.staged = Tensor(binding.dtype, {kLongestShape}, device_);
  const Tensor bound = Tensor::borrow(stages ? slot.staged->data() : slot.address, binding.dtype, slot.shape, device_);
  if (stages) bound.copy_from(Tensor::borrow(slot.address, binding.dtype, slot.shape), *stream_);
  context().bind(binding.name, bound);
  slot.is_bound = !stages;  // Its values may have changed by the next run.
}

// An output whose size only the run could tell, that has an input's name or that may be on the host is made in the
// context's own memory, and then copied.
void Session::deliver(int index, cudaStream_t stream) {
  Slot& slot = slots_[index];
  const Binding& binding = engine_.bindings()[index];
  if (slot.is_copied) {
    const Tensor output = context().output(binding.name);
    if (std::exchange(slot.shape, output.shape()) != output.shape()) followed_values_.reset();
    allocate(index, output.bytes(), stream);
    Tensor::borrow(slot.address, output.dtype(), output.shape(), device_).copy_from(output, *stream_);
    stream_->synchronize();  // The context may be destroyed next, and knows nothing of this copy.
  }
  if (slot.allocator != nullptr) slot.allocator->notifyShape(binding.label.c_str(), engine_.visible(index, slot.shape));
}

void Session::enqueue(cudaStream_t stream, std::vector<StepTiming>* timings) {
  open();
  if (!stream_ || stream_->handle() != stream) stream_ = Stream::borrow(device_, stream);
  // Nothing in this interface waits, so a fault in an earlier run's data can only be told now.
  for (auto& entry : contexts_) guarded("an earlier run", [&] { entry.second.context.check(); });
  // It is for the caller to order the launches of a graph.
  if (last_run_ && !is_capturing(stream)) stream_->wait(*last_run_);
  infer_outputs();
  for (int index = 0; index < std::ssize(slots_); ++index) bind(index, stream);
  if (timings != nullptr) {
    *timings = context().profile(*stream_);
  } else {
    const bool was_captured = context().was_captured();
    context().enqueue(*stream_);
    if (!was_captured && context().was_captured()) engine_.keep_up_to_date(contexts_.at(profile_).engine);
  }
  // A context orders only its own runs: not those of other profiles, nor the staging before them.
  const bool stages = std::ranges::any_of(slots_, [](const Slot& slot) { return slot.staged.has_value(); });
  if ((stages || engine_.getNbOptimizationProfiles() > 1) && !is_capturing(stream)) last_run_ = stream_->record();
  for (int index = 0; index < std::ssize(slots_); ++index) deliver(index, stream);
  if (device_ == Device::cpu()) context().check();
}

}  // namespace ingot::nv
