#include "runtime/bound_segment.h"

#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/memory.h"
#include "plan/variant.h"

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
    const std::size_t way = way_to_run(plan.routines[plan.steps[step].routine], state.symbols);
    const Kernel& kernel = *program.steps[step].kernels[way];
    steps_.push_back({way, &kernel, kernel.bind(state.symbols, state.threads)});
    blocks.push_back({steps_.back().bound.workspace_bytes, {step, step}});
  }
  find_upcoming_weights();
  layout_ = plan_arena(blocks);
}

void BoundSegment::find_upcoming_weights() {
  std::span<const std::byte> next;
  for (int lap = 0; lap < 2; ++lap) {  // The first lap finds what follows the last steps.
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      step->upcoming = next;
      if (const auto weights = step->kernel->weights(); !weights.empty()) next = weights;
    }
  }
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

Stopwatch::Work BoundSegment::step_work(int step, const std::vector<void*>& buffers, std::byte* arena) const {
  const std::size_t position = step - segment_.begin;
  const BoundStep& own = steps_[position];
  std::vector<void*> operands;
  for (const int buffer : program_.plan.steps[step].inputs) {
    operands.push_back(own.kernel->packs(static_cast<int>(operands.size())) ? nullptr : buffers[buffer]);
  }
  for (const int buffer : program_.plan.steps[step].outputs) operands.push_back(buffers[buffer]);

  void* workspace = arena + layout_.offsets[segment_.scratch.size() + position];
  return [&own, operands = std::move(operands), workspace, fault = state_.faults + program_.steps[step].fault,
          threads = state_.threads, odd = step % 2 == 1](Handle stream, bool flipped) {
    own.bound.launch({operands, workspace, fault, stream, threads, odd != flipped, own.upcoming});
  };
}

BoundSegment::Work BoundSegment::all_work(const std::vector<void*>& buffers, std::byte* arena) const {
  std::vector<Stopwatch::Work> steps;
  for (int step = segment_.begin; step < segment_.end; ++step) steps.push_back(step_work(step, buffers, arena));
  return [steps = std::move(steps)](Handle stream) {
    for (const Stopwatch::Work& step : steps) step(stream, false);
  };
}

void BoundSegment::launch(const std::vector<void*>& buffers, std::byte* arena) {
  if (steps_.empty()) return;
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

void BoundSegment::observe(const std::vector<void*>& buffers, std::byte* arena, Observer& observer) const {
  const Plan& plan = program_.plan;
  for (int i = segment_.begin; i < segment_.end; ++i) {
    const Routine& routine = plan.routines[plan.steps[i].routine];
    const std::size_t way = steps_[i - segment_.begin].way;
    observer.run({plan, plan.steps[i], way == 0 ? routine.tactic : routine.variants[way - 1].tactic, state_.symbols,
                  buffers, state_.executor, state_.stream, step_work(i, buffers, arena)});
  }
}

}  // namespace ingot
