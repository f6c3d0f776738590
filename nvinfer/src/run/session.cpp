#include "run/session.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace ingot::nv {
namespace {

bool is_known(const Extents& shape) { return std::ranges::count(shape, -1) == 0; }

std::int64_t bytes_for(DType dtype, const Extents& shape) {
  auto bytes = static_cast<std::int64_t>(size_of(dtype));
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) fail("the size has no bound. Use an IOutputAllocator");
  }
  return bytes;
}

}  // namespace

Session::Session(const CudaEngine& engine) : engine_(engine), device_(engine.engine().device()) {
  for (const Binding& binding : engine.bindings()) slots_.push_back({binding.shape});
  if (!engine.engine().needs_refit()) open();
}

void Session::open() {
  generation_ = engine_.generation();
  context_ = engine_.engine().context({.profile = profile_});
  for (Slot& slot : slots_) slot.is_bound = false;
}

void Session::set_profile(int profile) {
  if (profile < 0 || profile >= engine_.getNbOptimizationProfiles()) {
    fail("there is no profile {}: the engine has {}", profile, engine_.getNbOptimizationProfiles());
  }
  if (std::exchange(profile_, profile) != profile) open();
}

void Session::set_shape(int index, const Extents& shape) {
  const Binding& binding = engine_.bindings()[index];
  if (!binding.is_input) fail("'{}' is not an input", binding.name);
  if (shape == slots_[index].shape && is_known(shape)) return;
  ShapeRange range{binding.shape, {}, binding.shape};
  std::ranges::replace(range.min, -1, 0);
  std::ranges::replace(range.max, -1, INT64_MAX);
  const Engine engine = engine_.engine();
  if (!engine.profiles().empty() && engine.profiles()[profile_].contains(binding.name)) {
    range = engine.profiles()[profile_].at(binding.name);
  }
  if (!std::ranges::equal(range.min, shape, std::less_equal()) ||
      !std::ranges::equal(shape, range.max, std::less_equal())) {
    fail("'{}' cannot be {}: profile {} takes {} to {}", binding.name, shape, profile_, range.min, range.max);
  }
  slots_[index].shape = shape;
  outputs_are_inferred_ = false;
  for (Slot& slot : slots_) slot.is_bound = false;
}

std::vector<const char*> Session::shapeless() const {
  std::vector<const char*> names;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Binding& binding = engine_.bindings()[i];
    if (binding.is_input && !is_known(slots_[i].shape)) names.push_back(binding.name.c_str());
  }
  return names;
}

void Session::infer_outputs() const {
  if (outputs_are_inferred_) return;
  std::map<std::string, Extents> inputs;
  auto slot = slots_.begin();
  for (auto binding = engine_.bindings().begin(); binding->is_input; ++binding, ++slot) {
    if (is_known(slot->shape)) inputs[binding->name] = slot->shape;
  }
  for (const ShapeRange& range : engine_.engine().output_shapes(inputs)) {
    slot->most = range.max;
    slot->is_copied = range.min != range.max || inputs.contains(engine_.bindings()[slot - slots_.begin()].name);
    std::ranges::transform(range.min, range.max, slot++->shape.begin(), [](auto a, auto b) { return a == b ? a : -1; });
  }
  outputs_are_inferred_ = true;
}

const Extents& Session::shape(int index) const {
  if (!engine_.bindings()[index].is_input) infer_outputs();
  return slots_[index].shape;
}

std::int64_t Session::most_bytes(int index) const {
  if (engine_.bindings()[index].is_input) fail("'{}' is not an output", engine_.bindings()[index].name);
  infer_outputs();
  return bytes_for(engine_.bindings()[index].dtype, slots_[index].most);
}

void Session::set_address(int index, void* address) {
  slots_[index].is_bound &= std::exchange(slots_[index].address, address) == address;
}

void Session::set_allocator(int index, IOutputAllocator* allocator) {
  if (engine_.bindings()[index].is_input) fail("'{}' is not an output", engine_.bindings()[index].name);
  slots_[index].allocator = allocator;
}

void Session::allocate(int index, std::size_t bytes, cudaStream_t stream) {
  constexpr std::size_t kAlignment = 256;
  const Slot& slot = slots_[index];
  const std::string& name = engine_.bindings()[index].name;
  if (slot.allocator != nullptr) {
    set_address(index, slot.allocator->reallocateOutputAsync(name.c_str(), slot.address, bytes, kAlignment, stream));
  }
  if (slot.address == nullptr && bytes > 0) fail("'{}' has no address. Call setTensorAddress first", name);
}

void Session::bind(int index, cudaStream_t stream) {
  Slot& slot = slots_[index];
  const Binding& binding = engine_.bindings()[index];
  if (slot.is_copied || (slot.is_bound && slot.allocator == nullptr)) return;
  if (!is_known(slot.shape)) fail("'{}' has dynamic dimensions. Call setInputShape first", binding.name);
  allocate(index, bytes_for(binding.dtype, slot.shape), stream);
  context_->bind(binding.name, Tensor::borrow(slot.address, binding.dtype, slot.shape, device_));
  slot.is_bound = true;
}

// An output whose size only the run could tell, or that has an input's name, is made in the context's own memory, and
// then copied.
void Session::deliver(int index, cudaStream_t stream) {
  Slot& slot = slots_[index];
  const std::string& name = engine_.bindings()[index].name;
  if (slot.is_copied) {
    const Tensor output = context_->output(name);
    slot.shape = output.shape();
    allocate(index, output.bytes(), stream);
    Tensor::borrow(slot.address, output.dtype(), output.shape(), device_).copy_from(output, *stream_);
    stream_->synchronize();  // The context may be destroyed next, and knows nothing of this copy.
  }
  if (slot.allocator != nullptr) slot.allocator->notifyShape(name.c_str(), engine_.visible(slot.shape));
}

void Session::enqueue(cudaStream_t stream, std::vector<StepTiming>* timings) {
  if (!context_ || generation_ != engine_.generation()) open();
  if (!stream_ || stream_->handle() != stream) stream_ = Stream::borrow(device_, stream);
  // Nothing in this interface waits, so a fault in an earlier run's data can only be told now.
  guarded("an earlier run", [&] { context_->check(); });
  infer_outputs();
  for (int index = 0; index < std::ssize(slots_); ++index) bind(index, stream);
  if (timings != nullptr) {
    *timings = context_->profile(*stream_);
  } else {
    context_->enqueue(*stream_);
  }
  for (int index = 0; index < std::ssize(slots_); ++index) deliver(index, stream);
  if (device_ == Device::cpu()) context_->check();
}

}  // namespace ingot::nv
