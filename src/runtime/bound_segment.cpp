#include "runtime/bound_segment.h"

#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/memory.h"
#include "plan/stopwatch.h"
#include "plan/text.h"

namespace ingot {

BoundSegment::BoundSegment(const Program& program, const Segment& segment, RunState& state)
    : program_(program), segment_(segment), state_(state) {
  test_checks();
  const Plan& plan = program.plan;
  for (const int buffer : segment.outputs) {
    output_shapes_.push_back(evaluate(plan.outputs[plan.buffers[buffer].index].shape, state.symbols));
  }
  std::vector<Block> blocks;
  for (const int buffer : segment.scratch) {
    const Type& type = plan.buffers[buffer].type;
    blocks.push_back({bytes_of(type.dtype, evaluate(type.shape, state.symbols)), program.lifetimes[buffer]});
  }
  for (int step = segment.begin; step < segment.end; ++step) {
    kernels_.push_back(program.steps[step].kernel->bind(state.symbols, state.threads));
    blocks.push_back({kernels_.back().workspace_bytes, {step, step}});
  }
  layout_ = plan_arena(blocks);
}

void BoundSegment::test_checks() const {
  for (const int index : segment_.checks) {
    const Check& check = program_.plan.checks[index];
    if (check.condition.evaluate(state_.symbols) != 0) continue;
    std::vector<std::string> inputs;
    for (const Type& type : program_.plan.inputs) {
      const std::string& name = program_.input_names[inputs.size()];
      inputs.push_back(fmt::format("'{}' {}", name, extents_text(evaluate(type.shape, state_.symbols))));
    }
    fail(ErrorCode::invalid_argument, "the model cannot run on the inputs {}: {}", fmt::join(inputs, ", "),
         check.message);
  }
}

BoundSegment::Work BoundSegment::step_work(int step, const std::vector<void*>& buffers, std::byte* arena) const {
  const Program::LoadedStep& loaded = program_.steps[step];
  std::vector<void*> operands;
  for (const int buffer : program_.plan.steps[step].inputs) {
    operands.push_back(loaded.kernel->packs(static_cast<int>(operands.size())) ? nullptr : buffers[buffer]);
  }
  for (const int buffer : program_.plan.steps[step].outputs) operands.push_back(buffers[buffer]);

  const std::size_t position = step - segment_.begin;
  void* workspace = arena + layout_.offsets[segment_.scratch.size() + position];
  return [&kernel = kernels_[position], operands = std::move(operands), workspace, fault = state_.faults + loaded.fault,
          threads = state_.threads](Handle stream) { kernel.launch({operands, workspace, fault, stream, threads}); };
}

BoundSegment::Work BoundSegment::all_work(const std::vector<void*>& buffers, std::byte* arena) const {
  std::vector<Work> steps;
  for (int step = segment_.begin; step < segment_.end; ++step) steps.push_back(step_work(step, buffers, arena));
  return [steps = std::move(steps)](Handle stream) {
    for (const Work& step : steps) step(stream);
  };
}

void BoundSegment::launch(const std::vector<void*>& buffers, std::byte* arena) {
  if (kernels_.empty()) return;
  if (state_.capturing) return all_work(buffers, arena)(state_.stream);

  addresses_.assign(1, arena);
  for (const int buffer : segment_.operands) addresses_.push_back(buffers[buffer]);
  Work* graph = graphs_.find(addresses_);
  // Capturing costs as much as several runs, so shapes and addresses that never come back are not worth it.
  if (graph == nullptr) {
    graphs_.add(addresses_, {});
    return all_work(buffers, arena)(state_.stream);
  }
  if (!*graph) *graph = state_.executor.capture(all_work(buffers, arena));
  (*graph)(state_.stream);
}

void BoundSegment::profile(const std::vector<void*>& buffers, std::byte* arena,
                           std::vector<StepTiming>& timings) const {
  constexpr double kMicrosecondsPerStep = 4000;
  const Plan& plan = program_.plan;
  const Stopwatch stopwatch(state_.executor, state_.stream);
  for (int i = segment_.begin; i < segment_.end; ++i) {
    const Step& step = plan.steps[i];
    const Task& task = plan.routines[step.routine].task;
    const Work work = step_work(i, buffers, arena);
    const double microseconds =
        is_repeatable(task) ? stopwatch.steady(work, kMicrosecondsPerStep) : stopwatch.once(work);
    const Cost cost = cost_of(task, state_.symbols);
    timings.push_back({summary(plan, step, state_.symbols), step.origins, microseconds / 1000, cost.flops, cost.bytes});
  }
}

}  // namespace ingot
