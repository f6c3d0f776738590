#include <algorithm>
#include <random>

#include "api/state.h"
#include "base/fail.h"
#include "base/memory.h"
#include "ir/companions.h"
#include "plan/profile.h"
#include "runtime/profiler.h"

namespace ingot {
namespace {

struct Locked {
  Context::State& state;
  std::lock_guard<std::mutex> lock;
};

Locked lock(const std::unique_ptr<Context::State>& state) {
  if (!state) fail(ErrorCode::invalid_argument, "the context has been moved from");
  return {*state, std::lock_guard(state->mutex)};
}

std::optional<std::size_t> input_index(const Engine::State& engine, std::string_view name) {
  const auto place = engine.places.find(name);
  if (place == engine.places.end() || place->second >= engine.inputs.size()) return std::nullopt;
  return place->second;
}

std::size_t output_index(const Engine::State& engine, std::string_view name) {
  if (const auto place = engine.places.find(name);
      place != engine.places.end() && place->second >= engine.inputs.size())
    return place->second - engine.inputs.size();
  if (const auto index = index_of(engine.outputs, name)) return *index;  // It has the name of an input.
  fail(ErrorCode::invalid_argument, "'{}' is not an output. The outputs are {}", name, names_text(engine.outputs));
}

void check_dtype(const TensorInfo& info, const Tensor& tensor) {
  if (tensor.dtype() == info.dtype) return;
  fail(ErrorCode::invalid_argument, "'{}' is {} in the model, but the tensor is {}", info.name, name_of(info.dtype),
       name_of(tensor.dtype()));
}

void check_device(const Engine::State& engine, std::string_view name, const Tensor& tensor) {
  if (tensor.device() == engine.device) return;
  fail(ErrorCode::invalid_argument, "the tensor for '{}' is on {}, but the engine is on {}. Copy it with Tensor::to()",
       name, tensor.device().name(), engine.device.name());
}

void check_input(const Engine::State& engine, int profile, std::size_t index, const Tensor& tensor) {
  const TensorInfo& info = engine.inputs[index];
  const ShapeRange& range = engine.input_ranges[profile][index];
  check_dtype(info, tensor);
  if (contains(range, tensor.shape())) return;
  fail(ErrorCode::invalid_argument, "input '{}' has shape {}, but {} takes {}", info.name, extents_text(tensor.shape()),
       engine.profiles[profile].ranges.empty() ? "the model" : "profile " + std::to_string(profile), text(range));
}

// Whether dynamic dimensions are large enough is known only when the model runs.
void check_output(const TensorInfo& info, const Tensor& tensor) {
  check_dtype(info, tensor);
  const auto suits = [](std::int64_t declared, std::int64_t given) { return declared < 0 || declared == given; };
  if (std::ranges::equal(info.shape, tensor.shape(), suits)) return;
  fail(ErrorCode::invalid_argument, "output '{}' has shape {}, but the tensor has {}", info.name,
       extents_text(info.shape), extents_text(tensor.shape()));
}

void check_ready(const Context::State& state, const Stream& stream) {
  if (stream.device() != state.engine->device) {
    fail(ErrorCode::invalid_argument, "the stream is on {}, but the engine is on {}", stream.device().name(),
         state.engine->device.name());
  }
  for (std::size_t i = 0; i < state.inputs.size(); ++i) {
    if (!state.input_is_bound[i])
      fail(ErrorCode::invalid_argument, "input '{}' is not bound", state.engine->inputs[i].name);
  }
}

/// That which all the caches are bound with, or 0 if none is.
std::int64_t capacity_of(const Context::State& state) {
  const std::int64_t capacity = state.capacities.empty() ? 0 : std::ranges::max(state.capacities);
  for (const auto& [input, output, axis, most_rows, only_appends] : state.engine->plans[state.profile].caches) {
    const Tensor& present = state.outputs[output];
    if (capacity == 0 || axis < 0 ||
        (state.capacities[input] == capacity && present.data() == state.inputs[input].data() &&
         present.shape()[axis] == capacity))
      continue;
    fail(ErrorCode::invalid_argument,
         "a cache is bound with a capacity of {}, but '{}' is not. Give every cache to bind_cache(), with one capacity",
         capacity, state.engine->inputs[input].name);
  }
  return capacity;
}

/// `streams` is the stream's executor. Kernels can run only on streams of the context that they were loaded in.
void enqueue_on(Context::State& state, const Stream& stream, Executor& streams, Observer* observer = nullptr) {
  check_ready(state, stream);
  Executor& engines = state.engine->executor();
  const std::int64_t capacity = capacity_of(state);
  if (&streams == &engines)
    return state.runner.enqueue(stream.handle(), state.inputs, state.outputs, observer, capacity);
  if (const auto entered = streams.enter(); streams.is_capturing(stream.handle())) {
    fail(ErrorCode::invalid_argument,
         "the stream that is being captured is in another CUDA context than the engine. Load the engine while the "
         "stream's context is current");
  }
  stream.synchronize();
  const auto entered = engines.enter();
  state.runner.enqueue(nullptr, state.inputs, state.outputs, observer, capacity);
  engines.synchronize(nullptr);
}

}  // namespace

std::vector<Tensor> checked_inputs(const Engine::State& engine, int profile, const Tensors& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (input_index(engine, name)) continue;
    fail(ErrorCode::invalid_argument, "'{}' is not an input. The inputs are {}", name, names_text(engine.inputs));
  }
  std::vector<Tensor> ordered;
  for (const TensorInfo& info : engine.inputs) {
    const auto given = inputs.find(info.name);
    if (given == inputs.end()) {
      fail(ErrorCode::invalid_argument, "input '{}' is missing. The inputs are {}", info.name,
           names_text(engine.inputs));
    }
    if (given->second.device() != Device::cpu()) check_device(engine, info.name, given->second);
    check_input(engine, profile, ordered.size(), given->second);
    ordered.push_back(given->second);
  }
  return ordered;
}

Context::State::State(std::shared_ptr<const Engine::State> shared, const ContextOptions& options)
    : engine(std::move(shared)),
      profile(options.profile),
      inputs(engine->inputs.size()),
      outputs(engine->model.graph.outputs.size()),
      input_is_bound(inputs.size()),
      capacities(inputs.size()),
      runner(*engine->programs[profile], engine->device, options.threads, options.keep_going, options.allocator) {
  std::random_device entropy;
  runner.seed(std::uniform_int_distribution<std::uint64_t>()(entropy));
}

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Tensors Context::run(const Tensors& inputs) {
  const auto [state, guard] = lock(state_);
  const Engine::State& engine = *state.engine;
  return translating_errors("running the engine", [&] {
    const std::vector<Tensor> results = state.runner.run(checked_inputs(engine, state.profile, inputs));
    Tensors outputs;
    for (std::size_t i = 0; i < engine.outputs.size(); ++i) {
      outputs.emplace(engine.outputs[i].name,
                      as_seen(engine.model.graph, i, [&](std::size_t j) { return results[j]; }));
    }
    return outputs;
  });
}

void Context::bind(std::string_view name, const Tensor& tensor) {
  const auto [state, guard] = lock(state_);
  const Engine::State& engine = *state.engine;
  const auto place = engine.places.find(name);
  if (place == engine.places.end()) {
    fail(ErrorCode::invalid_argument, "the engine has nothing named '{}'. Its inputs are {}, and its outputs {}", name,
         names_text(engine.inputs), names_text(engine.outputs));
  }
  check_device(engine, name, tensor);
  if (const std::size_t input = place->second; input < engine.inputs.size()) {
    check_input(engine, state.profile, input, tensor);
    state.inputs[input] = tensor;
    state.input_is_bound[input] = true;
    state.capacities[input] = 0;
  } else {
    const std::size_t output = place->second - engine.inputs.size();
    check_output(engine.outputs[output], tensor);
    state.outputs[output] = tensor;
  }
}

void Context::bind_cache(std::string_view past, const Tensor& memory, std::int64_t length) {
  const auto [state, guard] = lock(state_);
  const Engine::State& engine = *state.engine;
  const std::optional<std::size_t> input = input_index(engine, past);
  const Cache* cache = input ? engine.programs[state.profile]->cache_of_input[*input] : nullptr;
  if (cache == nullptr || cache->axis < 0)
    fail(ErrorCode::invalid_argument, "'{}' is not among Engine::caches(), so it cannot grow in place", past);
  check_device(engine, past, memory);
  check_output(engine.outputs[cache->output], memory);
  Extents shape = memory.shape();
  const std::int64_t capacity = std::exchange(shape[cache->axis], length);
  if (length < 0 || capacity < std::max<std::int64_t>(length, 1) || capacity > cache->most_rows) {
    fail(ErrorCode::invalid_argument, "'{}' has a length of {}, so its capacity cannot be {}. The most is {}", past,
         length, capacity, cache->most_rows);
  }
  if (!is_aligned(memory.data()))
    fail(ErrorCode::invalid_argument, "the memory for '{}' must be aligned to {} bytes", past, kBufferAlignment);
  const Tensor rows =
      Tensor::borrow(memory.data(), memory.dtype(), shape, memory.device(), std::make_shared<Tensor>(memory));
  check_input(engine, state.profile, cache->input, rows);
  state.inputs[cache->input] = rows;
  state.outputs[cache->output] = memory;
  state.input_is_bound[cache->input] = true;
  state.capacities[cache->input] = capacity;
}

void Context::unbind(std::string_view name) {
  const auto [state, guard] = lock(state_);
  state.outputs[output_index(*state.engine, name)] = {};
}

void Context::use_memory(const Tensor& memory) {
  const auto [state, guard] = lock(state_);
  if (memory.bytes() > 0) check_device(*state.engine, "activations", memory);
  if (memory.bytes() > 0 && reinterpret_cast<std::uintptr_t>(memory.data()) % kArenaAlignment != 0) {
    fail(ErrorCode::invalid_argument, "the memory for activations must be aligned to {} bytes", kArenaAlignment);
  }
  state.runner.use_memory(memory);
}

void Context::enqueue(const Stream& stream) {
  const auto [state, guard] = lock(state_);
  translating_errors("running the engine", [&] { enqueue_on(state, stream, stream.state_->executor); });
}

void Context::wait() { lock(state_).state.runner.wait(); }

void Context::check() { lock(state_).state.runner.check(); }

void Context::seed(std::uint64_t seed) { lock(state_).state.runner.seed(seed); }

bool Context::was_captured() const { return lock(state_).state.runner.was_captured(); }

Tensor Context::output(std::string_view name) const {
  const auto [state, guard] = lock(state_);
  return as_seen(state.engine->model.graph, output_index(*state.engine, name),
                 [&runner = state.runner](std::size_t i) { return runner.output(i); });
}

std::vector<StepTiming> Context::profile(const Stream& stream) {
  const auto [state, guard] = lock(state_);
  Profiler profiler;
  enqueue_on(state, stream, stream.state_->executor, &profiler);
  state.runner.wait();
  return std::move(profiler.timings);
}

std::size_t Context::memory_bytes() const { return lock(state_).state.runner.arena_bytes(); }

}  // namespace ingot
