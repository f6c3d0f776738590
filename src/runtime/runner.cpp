#include "runtime/runner.h"

#include <algorithm>

#include "base/fail.h"
#include "plan/text.h"
#include "runtime/range.h"

namespace ingot {
namespace {

std::shared_ptr<void> untimed_event(Executor& executor) {
  const auto entered = executor.enter();
  return executor.create_event(false);
}

}  // namespace

Runner::Runner(const Program& program, Device device, int threads, std::function<bool()> keep_going,
               const Allocator& allocator)
    : program_(program),
      finished_(untimed_event(program.executor)),
      state_{program.executor, device, threads, std::move(keep_going), allocator ? allocator : program.allocator},
      frame_(program, state_),
      caches_(program, state_, finished_) {
  Executor& executor = program.executor;
  const auto entered = executor.enter();
  faults_ = executor.allocate_pinned(program.fault_steps.size() * sizeof(Fault));
  state_.faults = static_cast<Fault*>(faults_.get());
  std::fill_n(state_.faults, program.fault_steps.size(), Fault());
  own_stream_ = executor.create_stream();
  seed(0);
}

Runner::~Runner() {
  try {
    finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the driver has failed or shut down, so nothing is running
  }
}

void Runner::finish() {
  if (!queued_) return;
  const auto entered = program_.executor.enter();
  program_.executor.wait(finished_.get());
}

void Runner::seed(std::uint64_t seed) {
  finish();
  const auto entered = program_.executor.enter();
  state_.stream = own_stream_.get();
  state_.capturing = false;
  frame_.seed(seed);
  program_.executor.synchronize(state_.stream);
}

void Runner::use_memory(const Tensor& memory) {
  finish();  // The memory that it has used so far may now be released.
  frame_.use_memory(memory.bytes() == 0 ? Reserve()
                                        : Reserve{{std::make_shared<Tensor>(memory), memory.data()}, memory.bytes()});
}

void Runner::enqueue(Handle stream, std::span<const Tensor> inputs, std::span<const Tensor> destinations,
                     Observer* observer, std::int64_t capacity) {
  Executor& executor = program_.executor;
  const auto entered = executor.enter();
  const Range range(executor, "ingot::enqueue");
  has_outputs_ = false;
  state_.stream = stream;
  state_.capturing = executor.is_capturing(stream);
  if (state_.capturing) {
    // Nothing runs now, and it is for the caller to order the launches of their graph.
    refuse_capture_of_host_steps();
    queue(inputs, destinations, nullptr, capacity);
    has_outputs_ = true;
    return;
  }

  // Even an equal handle may be another stream: a per-thread default, or a new one in an old one's place.
  if (queued_) executor.wait(finished_.get(), stream);
  try {
    queue(inputs, destinations, observer, capacity);
  } catch (...) {
    // Leave nothing in flight. A bad index, if there was one, is the likelier cause and is reported instead.
    executor.synchronize(stream);
    wait();
    throw;
  }
  executor.record(finished_.get(), stream);
  queued_ = has_outputs_ = true;
}

void Runner::queue(std::span<const Tensor> inputs, std::span<const Tensor> destinations, Observer* observer,
                   std::int64_t capacity) {
  if (const GrowingCaches::Arguments* roomy = caches_.arrange(inputs, destinations)) {
    inputs = roomy->inputs;
    destinations = roomy->destinations;
    capacity = roomy->capacity;
  }
  if (!program_.plan.caches.empty()) state_.symbols[kCapacity] = capacity;
  frame_.run(inputs, destinations, observer);
}

void Runner::refuse_capture_of_host_steps() const {
  for (const Step& step : program_.plan.steps) {
    if (!step.host_op || is<op::Plugin>(*step.host_op)) continue;
    fail(ErrorCode::unsupported,
         "this engine cannot be captured in a graph, because {} makes the host wait for data. Enqueue it outside the "
         "capture",
         summary(step.origins));
  }
}

void Runner::wait() {
  finish();
  check();
}

void Runner::check() {
  const std::span faults(state_.faults, program_.fault_steps.size());
  const auto raised = std::ranges::find_if(faults, &Fault::happened);
  if (raised == faults.end()) return;
  const auto [index, extent] = *raised;
  const Step* step = program_.fault_steps[raised - faults.begin()];
  std::ranges::fill(faults, Fault());
  fail(ErrorCode::invalid_argument,
       "the index {} is out of range for an axis of length {}{}. Check the values of the integer inputs", index, extent,
       step != nullptr ? " at " + summary(step->origins) : "");
}

std::vector<Tensor> Runner::run(std::span<const Tensor> inputs, Observer* observer) {
  const auto entered = program_.executor.enter();
  enqueue(own_stream_.get(), inputs, {}, observer);
  wait();
  const bool is_on_host = state_.device == Device::cpu();
  std::vector<Tensor> results;
  for (std::size_t i = 0; i < program_.plan.outputs.size(); ++i) {
    const std::optional<Tensor> grown = caches_.grown(i);
    if (grown && is_on_host) {
      results.push_back(*grown);  // Its bytes will be a copy of its own.
      continue;
    }
    const Tensor output = grown ? *grown : frame_.output(i), copy(output.dtype(), output.shape());
    state_.copy(copy.data(), output.data(), output.bytes());
    results.push_back(is_on_host ? caches_.marked(i, copy) : copy);
  }
  program_.executor.synchronize(own_stream_.get());
  return results;
}

Tensor Runner::output(std::size_t index) {
  if (!has_outputs_) fail(ErrorCode::invalid_argument, "there are no outputs until an enqueue has succeeded");
  if (std::optional<Tensor> grown = caches_.grown(index)) return *grown;
  return caches_.marked(index, frame_.output(index));
}

}  // namespace ingot
