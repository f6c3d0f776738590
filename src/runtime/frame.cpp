#include "runtime/frame.h"

#include <functional>

#include "base/fail.h"
#include "base/memory.h"

namespace ingot {

Frame::Frame(const Program& program, RunState& state)
    : program_(program),
      state_(state),
      segments_(program.segments.size()),
      staged_inputs_(program.plan.inputs.size()),
      outputs_(program.plan.outputs.size()),
      addresses_(program.plan.buffers.size()) {
  for (int i = 0; i < std::ssize(addresses_); ++i) {
    const Buffer& buffer = program.plan.buffers[i];
    if (buffer.kind == Buffer::Kind::constant) addresses_[i] = program.device_constants[buffer.index];
    if (buffer.kind == Buffer::Kind::input) inputs_.emplace_back(i, buffer.index);
  }
  if (const std::size_t count = program.read_backs.size(); count > 0) {
    const auto entered = state.executor.enter();
    read_backs_ = state.executor.allocate_pinned(count * kBufferAlignment);
    for (std::size_t i = 0; const auto& [buffer, read_back] : program.read_backs)
      addresses_[buffer] = static_cast<std::byte*>(read_backs_.get()) + i++ * kBufferAlignment;
  }
  for (SegmentState& segment : segments_) segment.launcher = state.executor.create_launcher();
  for (std::size_t i = 1; i < segments_.size(); ++i) {
    const int index = program.segments[i].host_step;
    for (const auto& body : program.steps[index].bodies) segments_[i].bodies.emplace_back(*body, state);
    const Step& step = program.plan.steps[index];
    if (is<op::Plugin>(*step.host_op)) segments_[i].plugin.emplace(program.plan, step, state);
  }
}

void Frame::run(std::span<const Tensor> inputs, std::span<const Tensor> destinations, Observer* observer) {
  static const Tensor& none = *new Tensor;
  program_.inputs.bind([&](std::size_t i) -> const Extents& { return inputs[i].shape(); }, state_.symbols);
  for (std::size_t i = 0; i < outputs_.size(); ++i)
    outputs_[i].destination = destinations.empty() ? none : destinations[i];
  place_inputs(inputs);
  for (const auto& [buffer, read_back] : program_.read_backs) mark_as_unwritten(addresses_[buffer]);

  for (std::size_t index = 0; index < segments_.size(); ++index) {
    const Segment& segment = program_.segments[index];
    SegmentState& own = segments_[index];
    const std::vector<Tensor> results = index > 0 ? run_host_step(segment, own, observer) : std::vector<Tensor>();

    BoundSegment& bound = bind(segment, own);
    const bool borrows = own.lent.memory && bound.arena_bytes() <= own.lent.bytes;
    std::byte* arena = state_.reserve(borrows ? own.lent : own.arena, bound.arena_bytes());
    for (std::size_t i = 0; i < segment.scratch.size(); ++i) addresses_[segment.scratch[i]] = arena + bound.offset(i);
    for (std::size_t i = 0; i < segment.outputs.size(); ++i) place_output(segment.outputs[i], bound.output_shape(i));

    // Only now do the host step's results have somewhere to go. A copy from the host has read its source on return.
    for (std::size_t i = 0; i < results.size(); ++i) {
      state_.copy(addresses_[program_.plan.steps[segment.host_step].outputs[i]], results[i].data(), results[i].bytes());
    }
    if (observer != nullptr) {
      bound.observe(state_, addresses_, arena, *observer);
    } else {
      bound.launch(state_, addresses_, arena, std::exchange(own.last, &bound) == &bound, own.launcher);
    }
  }

  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const auto& [own, destination, shape, spare] = outputs_[i];
    if (destination.data() == nullptr || is_aligned(destination.data())) continue;
    state_.copy(destination.data(), own.memory.get(), bytes_of(destination.dtype(), shape));
  }
}

// A present that someone holds, or that comes back as the past, stays where it is. The next goes to other memory.
void Frame::keep_present(const Cache& cache, const Tensor& past) {
  auto& [own, destination, shape, spare] = outputs_[cache.output];
  const auto is_held = [this](const Reserve& reserve) { return !state_.has_graphs() && is_shared(reserve.memory); };
  if (own.memory && (past.data() == own.memory.get() || is_held(own))) std::swap(own, spare);
  if (is_held(own)) state_.retire(std::exchange(own, {}).memory);
}

void Frame::place_inputs(std::span<const Tensor> inputs) {
  for (const Cache& cache : program_.plan.caches) {
    if (cache.axis >= 0 && !has_capacity(cache)) keep_present(cache, inputs[cache.input]);
  }
  find_written_memory();
  for (const auto& [buffer, index] : inputs_) {
    const Tensor& input = inputs[index];
    if (input.device() == state_.device && is_aligned(input.data()) &&
        (!overlaps_an_output(input) || is_in_place(index, input))) {
      addresses_[buffer] = input.data();
    } else {
      addresses_[buffer] = state_.reserve(staged_inputs_[index], input.bytes());
      state_.copy(addresses_[buffer], input.data(), input.bytes());
    }
  }
}

void Frame::find_written_memory() {
  written_.clear();
  const auto add = [this](const void* data, std::size_t bytes) {
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    if (data != nullptr) written_.emplace_back(begin, begin + bytes);
  };
  for (const auto& [own, destination, shape, spare] : outputs_) {
    add(own.memory.get(), own.bytes);
    add(destination.data(), destination.bytes());
  }
  std::ranges::sort(written_);
  for (std::size_t i = 1; i < written_.size(); ++i)
    written_[i].second = std::max(written_[i].second, written_[i - 1].second);
}

// As when a decoder is given its own last state, or a loop's body its last results.
bool Frame::overlaps_an_output(const Tensor& input) const {
  const auto begin = reinterpret_cast<std::uintptr_t>(input.data()), end = begin + input.bytes();
  const auto later = std::ranges::partition_point(written_, [end](const auto& span) { return span.first < end; });
  return later != written_.begin() && std::prev(later)->second > begin;
}

bool Frame::is_in_place(int index, const Tensor& input) const {
  const Cache* cache = program_.cache_of_input[index];
  if (cache == nullptr) return false;
  const Tensor& destination = outputs_[cache->output].destination;
  return has_capacity(*cache) || (destination.data() == input.data() && destination.shape() == input.shape());
}

BoundSegment& Frame::bind(const Segment& segment, SegmentState& own) {
  key_.clear();
  for (const int id : segment.symbols) key_.push_back(state_.symbols.at(id));
  if (own.bound.find(key_) == nullptr) {
    auto fresh = std::make_shared<BoundSegment>(program_, segment, state_.symbols, state_.threads);
    fresh->test_checks();
    fresh->prepare(own.earlier, own.lent.memory ? own.lent.bytes : own.arena.bytes);
    own.bound.add(key_, std::move(fresh));
  }
  const std::shared_ptr<BoundSegment>& bound = *own.bound.find(key_);
  state_.use(bound);
  return *bound;
}

void Frame::place_output(int buffer, const Extents& shape) {
  const int index = program_.plan.buffers[buffer].index;
  Output& output = outputs_[index];
  const Tensor& destination = output.destination;
  if (destination.data() != nullptr && !std::ranges::equal(shape, destination.shape(), std::less_equal())) {
    fail(ErrorCode::invalid_argument, "output '{}' has shape {}, but the tensor bound to it is only {}",
         program_.output_names.at(index), extents_text(shape), extents_text(destination.shape()));
  }
  output.shape = shape;
  const std::size_t bytes = bytes_of(program_.plan.outputs[index].dtype, shape);
  addresses_[buffer] = is_aligned(destination.data()) ? destination.data() : state_.reserve(output.own, bytes);
}

Tensor Frame::output(std::size_t index) const {
  const auto& [own, destination, shape, spare] = outputs_[index];
  const DType dtype = program_.plan.outputs[index].dtype;
  if (const Cache* cache = program_.cache_of_output[index]; cache != nullptr && has_capacity(*cache))
    return destination;
  if (destination.data() == nullptr) return Tensor::borrow(own.memory.get(), dtype, shape, state_.device, own.memory);
  return Tensor::borrow(destination.data(), dtype, shape, state_.device, std::make_shared<Tensor>(destination));
}

void Frame::seed(std::uint64_t seed) {
  const std::array<std::uint64_t, 2> draws{0, seed};
  for (std::size_t i = 0; i < addresses_.size(); ++i) {
    if (program_.plan.buffers[i].kind != Buffer::Kind::draws) continue;
    addresses_[i] = state_.reserve(draws_, sizeof draws);
    state_.copy(addresses_[i], draws.data(), sizeof draws);
  }
  for (SegmentState& segment : segments_) {
    for (Frame& body : segment.bodies) body.seed(seed);
  }
}

void Frame::use_memory(Reserve memory) {
  SegmentState& first = segments_[0];
  first.arena = {};
  first.lent = std::move(memory);
}

void Frame::forget_shapes() {
  for (SegmentState& segment : segments_) {
    segment.bound = {};
    segment.earlier.bindings.clear();
  }
}

std::size_t Frame::arena_bytes() const {
  std::size_t bytes = 0;
  for (const SegmentState& segment : segments_) {
    bytes += segment.arena.bytes;
    for (const Frame& body : segment.bodies) bytes += body.arena_bytes();
  }
  return bytes;
}

}  // namespace ingot
