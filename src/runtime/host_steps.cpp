// The steps that the host drives: plugins, sizes taken from data, If and Loop.
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"
#include "base/timer.h"
#include "plan/text.h"
#include "runtime/frame.h"
#include "runtime/range.h"

namespace ingot {
namespace {

Tensor on_host(const Tensor& tensor, RunState& state) {
  if (tensor.device() == Device::cpu()) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  // The driver is slower to copy into pageable memory.
  Reserve& pinned = state.pinned;
  if (pinned.bytes <= copy.bytes())
    pinned = {state.executor.allocate_pinned(2 * copy.bytes() + 256), 2 * copy.bytes() + 256};
  state.copy(pinned.memory.get(), tensor.data(), copy.bytes());
  state.executor.synchronize(state.stream);
  std::memcpy(copy.data(), pinned.memory.get(), copy.bytes());
  return copy;
}

Extents integers_of(const Tensor& tensor) {
  Extents values(tensor.count());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = load_number(tensor.data(), tensor.dtype(), i).integer;
  return values;
}

std::int64_t scalar_of(const Tensor& tensor, const Step& step) {
  if (tensor.count() != 1) {
    fail(ErrorCode::invalid_argument, "the condition or trip count of {} has shape {}, but must be a single value",
         summary(step.origins), extents_text(tensor.shape()));
  }
  return load_number(tensor.data(), tensor.dtype(), 0).integer;
}

// The values that one output of a loop's body has had so far, end to end.
class Stack {
 public:
  Stack(const Type& type, Reserve& memory, RunState& state) : type_(type), memory_(memory), state_(state) {}

  void push(const Tensor& value, const Step& step) {
    const Extents& shape = value.shape();
    const Extents row(shape.end() - std::ssize(type_.shape) + 1, shape.end());
    if (row_ && row != *row_) {
      fail(ErrorCode::invalid_argument, "{} stacks values of different shapes, {} and {}", summary(step.origins),
           extents_text(*row_), extents_text(row));
    }
    row_ = row;
    rows_ += shape.size() > row.size() ? shape[0] : 1;
    const std::size_t used = std::exchange(bytes_, bytes_ + value.bytes());
    if (bytes_ > memory_.bytes) {
      Reserve larger;
      state_.copy(state_.reserve(larger, used + bytes_), memory_.memory.get(), used);
      state_.retire(std::exchange(memory_, larger).memory);
    }
    state_.copy(state_.reserve(memory_, 0) + used, value.data(), value.bytes());
  }

  std::optional<Tensor> tensor() const {
    if (!row_) return std::nullopt;
    Extents shape = *row_;
    shape.insert(shape.begin(), rows_);
    return Tensor::borrow(memory_.memory.get(), type_.dtype, shape, state_.device);
  }

 private:
  const Type& type_;
  Reserve& memory_;
  RunState& state_;
  std::optional<Extents> row_;
  std::int64_t rows_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

std::vector<Tensor> Frame::run_host_step(const Segment& segment, SegmentState& own, Observer* observer) {
  const Step& step = program_.plan.steps[segment.host_step];
  const Op& op = *step.host_op;
  const Range range(state_.executor, program_.steps[segment.host_step].name.c_str());
  const Timer timer;

  std::vector<Tensor> results;
  if (own.plugin) {
    own.plugin->run(addresses_);  // It binds no symbol, so its results already have their places.
  } else if (is<op::BindDims>(op)) {
    const Extents sizes = integers_of(sizes_in(step.inputs[0], observer));
    segment.results.bind([&](std::size_t) -> const Extents& { return sizes; }, state_.symbols);
  } else {
    results = is<op::If>(op) ? run_if(step, own, observer) : run_loop(step, segment, own);
    segment.results.bind([&](std::size_t i) -> const Extents& { return results.at(i).shape(); }, state_.symbols);
  }

  if (observer != nullptr && !is<op::If>(op)) {  // An If appears as the steps of its branch.
    state_.executor.synchronize(state_.stream);
    observer->host_step_took(program_.plan, step, timer.milliseconds());
  }
  return results;
}

std::vector<Tensor> Frame::run_if(const Step& step, SegmentState& own, Observer* observer) {
  Frame& branch = own.bodies[scalar_of(host_tensor(step.inputs[0]), step) != 0 ? 0 : 1];
  branch.run(device_tensors(std::span(step.inputs).subspan(1)), {}, observer);
  std::vector<Tensor> results;
  for (std::size_t i = 0; i < step.outputs.size(); ++i) results.push_back(branch.output(i));
  return results;
}

std::vector<Tensor> Frame::run_loop(const Step& step, const Segment& segment, SegmentState& own) {
  const std::size_t carried = std::get<op::Loop>(*step.host_op).carried;
  Frame& body = own.bodies[0];
  const std::vector<Type>& parameters = body.program_.plan.inputs;
  own.loop_memory.resize(step.outputs.size() - carried);
  std::vector<Stack> stacks;
  const auto type_of = [&](std::size_t result) -> const Type& {
    return program_.plan.buffers[step.outputs[result]].type;
  };
  for (Reserve& memory : own.loop_memory) stacks.emplace_back(type_of(carried + stacks.size()), memory, state_);

  const std::int64_t limit = scalar_of(host_tensor(step.inputs[0]), step);
  bool going = scalar_of(host_tensor(step.inputs[1]), step) != 0;
  // The body takes its trip number and condition from the host, like any input that is not on its device.
  std::vector<Tensor> inputs = device_tensors(step.inputs);
  for (const int i : {0, 1}) inputs[i] = Tensor(parameters[i].dtype, Extents(parameters[i].shape.size(), 1));
  store_number(inputs[1].data(), inputs[1].dtype(), 0, {.integer = 1});

  for (std::int64_t trip = 0; going && trip < limit; ++trip) {
    if (state_.keep_going && !state_.keep_going()) fail(ErrorCode::cancelled, "the run was cancelled");
    store_number(inputs[0].data(), inputs[0].dtype(), 0, {.integer = trip});
    body.run(inputs);
    for (std::size_t i = 0; i < carried; ++i) inputs[2 + i] = body.output(1 + i);
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].push(body.output(1 + carried + i), step);
    going = step.is_counted || scalar_of(on_host(body.output(0), state_), step) != 0;
  }

  std::vector<Tensor> results(inputs.begin() + 2, inputs.begin() + 2 + static_cast<std::ptrdiff_t>(carried));
  for (const Stack& stack : stacks) {
    const std::optional<Tensor> whole = stack.tensor();
    // With no trips, nothing says how large the elements would have been.
    results.push_back(
        whole ? *whole
              : Tensor(type_of(results.size()).dtype, segment.results.smallest(results.size(), state_.symbols)));
  }
  return results;
}

std::vector<Tensor> Frame::device_tensors(std::span<const int> buffers) const {
  std::vector<Tensor> tensors;
  for (const int buffer : buffers) {
    const Type& type = program_.plan.buffers[buffer].type;
    tensors.push_back(
        Tensor::borrow(addresses_[buffer], type.dtype, evaluate(type.shape, state_.symbols), state_.device));
  }
  return tensors;
}

Tensor Frame::sizes_in(int buffer, const Observer* observer) const {
  const auto read_back = program_.read_backs.find(buffer);
  if (read_back == program_.read_backs.end()) return host_tensor(buffer);
  const Type& type = program_.plan.buffers[buffer].type;
  Tensor sizes = Tensor::borrow(addresses_[buffer], type.dtype, evaluate(type.shape, state_.symbols));
  // An observer may have queued the writer several times.
  if (read_back->second.is_written_once && observer == nullptr) {
    wait_for_sizes(sizes.data(), sizes.count(), state_);
  } else {
    state_.executor.synchronize(state_.stream);
  }
  return sizes;
}

Tensor Frame::host_tensor(int buffer) const {
  const auto& [kind, index, type] = program_.plan.buffers[buffer];
  if (kind != Buffer::Kind::constant) return on_host(device_tensors({&buffer, 1})[0], state_);
  return Tensor::borrow(program_.host_constants[index].data(), type.dtype, evaluate(type.shape, state_.symbols));
}

}  // namespace ingot
