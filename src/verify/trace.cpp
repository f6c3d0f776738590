#include "verify/trace.h"

#include <algorithm>
#include <cmath>

#include "base/discrepancy.h"
#include "tune/trial.h"

namespace ingot {
namespace {

// As much of a buffer as an operand reaches, on the host.
Tensor fetch(const ReadyStep& ready, int buffer, const Operand& operand) {
  const auto& [kind, index, type] = ready.plan.buffers[buffer];
  const auto count = static_cast<std::int64_t>(reach_bytes(operand, ready.symbols) / size_of(operand.dtype));
  if (kind == Buffer::Kind::constant) return Tensor::borrow(ready.constants[index].data(), operand.dtype, {count});
  Tensor copy(operand.dtype, {count});
  if (count > 0) ready.executor.copy(copy.data(), ready.addresses[buffer], copy.bytes(), ready.stream);
  ready.executor.synchronize(ready.stream);
  return copy;
}

// Visits the elements in row-major order of their coordinates.
template <class Visit>
void for_each_value(const Tensor& buffer, const Operand& operand, const Bindings& symbols, Visit visit) {
  if (buffer.count() == 0) return;
  const Extents shape = evaluate(operand.shape, symbols), strides = evaluate(operand.strides, symbols);
  const Tensor wide = buffer.to(is_float(buffer.dtype()) && buffer.dtype() != DType::f64 ? DType::f32 : DType::f64);
  Extents at(shape.size());
  for (std::int64_t address = operand.offset.evaluate(symbols);;) {
    visit(wide.dtype() == DType::f32 ? static_cast<const float*>(wide.data())[address]
                                     : static_cast<const double*>(wide.data())[address]);
    std::size_t axis = shape.size();
    for (; axis > 0 && ++at[axis - 1] == shape[axis - 1]; --axis) {
      address -= (shape[axis - 1] - 1) * strides[axis - 1];
      at[axis - 1] = 0;
    }
    if (axis == 0) return;
    address += strides[axis - 1];
  }
}

void summarise(const Tensor& buffer, const Operand& result, const Bindings& symbols, TracedStep& traced) {
  constexpr std::int64_t kSamples = 1 << 14;
  // An odd step, so that the samples do not all fall in a few channels.
  const std::int64_t step = (product(result.shape).evaluate(symbols) / kSamples) | 1;
  std::int64_t position = 0;
  for_each_value(buffer, result, symbols, [&](double value) {
    if (position++ % step == 0) traced.samples.push_back(value);
    if (std::isfinite(value)) traced.largest = std::max(traced.largest, std::abs(value));
    traced.non_finite += std::isfinite(value) ? 0 : 1;
  });
}

void check_kernel(const ReadyStep& ready, std::span<const Tensor> outputs, TracedStep& traced) {
  const Task& task = ready.task();
  const Problem problem{task, ready.symbols};
  if (!Trial::is_possible(problem) || !is_repeatable(task)) return;
  std::vector<Tensor> inputs;
  std::vector<const void*> buffers;
  for (int i = 0; i < std::ssize(task.inputs); ++i) {
    buffers.push_back(inputs.emplace_back(fetch(ready, ready.step.inputs[i], task.inputs[i])).data());
    if (i >= task.anchor_inputs || task.operand_type != DType::f16 || task.inputs[i].dtype == DType::f16) continue;
    if (is<op::Attention>(*task.anchor)) continue;  // Its mask is never rounded.
    for_each_value(inputs[i], task.inputs[i], ready.symbols, [&](double value) {
      if (std::isfinite(value)) traced.largest_rounded = std::max(traced.largest_rounded, std::abs(value));
    });
  }
  Discrepancy discrepancy;
  for (const auto& [slot, address, value] : reference::sample(task, buffers, ready.symbols, points_to_check(problem))) {
    const Tensor& output = outputs[slot];
    discrepancy.add(convert(value, output.dtype(), DType::f64).real, real_at(output.data(), output.dtype(), address));
  }
  traced.kernel_error = discrepancy.error();
  traced.kernel_tolerance = tolerance_of(task);
}

bool may_round(const Task& task) {
  const auto is_narrow = [](const Operand& each) { return each.dtype == DType::f16 || each.dtype == DType::bf16; };
  return task.main().anchor || task.runs<op::Recurrent>() || std::ranges::any_of(task.inputs, is_narrow) ||
         std::ranges::any_of(task.outputs, is_narrow);
}

}  // namespace

TracedStep& Trace::add(const Plan& plan, const Step& step) {
  TracedStep traced{.origins = step.origins};
  for (const int buffer : step.inputs) {
    const auto [first, last] = writers_.equal_range({&plan, buffer});
    for (auto writer = first; writer != last; ++writer) traced.producers.push_back(writer->second);
  }
  for (const int buffer : step.outputs) writers_.emplace(std::pair(&plan, buffer), steps.size());
  return steps.emplace_back(std::move(traced));
}

void Trace::run(const ReadyStep& ready) {
  ready.launch(ready.stream, false);
  const Task& task = ready.task();
  TracedStep& traced = add(ready.plan, ready.step);
  std::vector<Tensor> outputs;
  for (const int buffer : ready.step.outputs) outputs.push_back(fetch(ready, buffer, task.outputs[outputs.size()]));
  // Packed rows are not where the model has them, and spare ones may hold anything.
  if (row_counting_inputs(task).empty()) summarise(outputs.at(0), task.outputs[0], ready.symbols, traced);
  traced.dtype = task.outputs[0].dtype;
  traced.shape = evaluate(task.outputs[0].shape, ready.symbols);
  traced.tactic = text(ready.tactic);
  traced.rounds = may_round(task);
  traced.chooses = !is_float(traced.dtype) && !is_quantised(traced.dtype);
  if (checks_kernels_) check_kernel(ready, outputs, traced);
}

void Trace::host_step_took(const Plan& plan, const Step& step, double) {
  TracedStep& traced = add(plan, step);
  traced.is_on_host = true;
  traced.rounds = is<op::Loop>(*step.host_op);
  traced.chooses = true;  // Loops and plugins may, and cannot be looked into.
}

}  // namespace ingot
