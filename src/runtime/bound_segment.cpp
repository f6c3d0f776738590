#include "runtime/bound_segment.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/fail.h"
#include "base/memory.h"
#include "plan/variant.h"
#include "runtime/range.h"

namespace ingot {

BoundSegment::BoundSegment(const Program& program, const Segment& segment, Bindings symbols, int threads)
    : program_(program),
      segment_(segment),
      symbols_(std::make_shared<const Bindings>(std::move(symbols))),
      threads_(threads) {
  segment.formulas.evaluate(*symbols_, sizes_);
}

void BoundSegment::prepare(SegmentMemory& earlier, std::size_t room) {
  const Plan& plan = program_.plan;
  Extents shape;
  const auto shape_of = [&](const std::vector<Formula>& extents) -> const Extents& {
    shape.clear();
    for (const Formula extent : extents) shape.push_back(sizes_[extent]);
    return shape;
  };
  for (const auto& extents : segment_.output_shapes) output_shapes_.push_back(shape_of(extents));

  std::vector<Block> blocks;
  blocks.reserve(segment_.scratch.size() + segment_.step_symbols.size());
  for (const int buffer : segment_.scratch) {
    const Extents& extents = shape_of(segment_.scratch_shapes[blocks.size()]);
    blocks.push_back({bytes_of(plan.buffers[buffer].type.dtype, extents), program_.lifetimes[buffer]});
  }
  steps_.reserve(segment_.step_symbols.size());
  earlier.bindings.resize(plan.steps.size());
  auto condition = segment_.bypass_conditions.begin();
  for (int index = segment_.begin, resume = 0; index < segment_.end; ++index) {
    const Step& step = plan.steps[index];
    Block& workspace = blocks.emplace_back(0, Lifetime{index, program_.order[index].overlaps_until});
    if (index < resume || (step.bypassed > 0 && sizes_[*condition++] == 0)) continue;
    resume = index + 1 + step.bypassed;
    workspace.bytes = steps_.emplace_back(index, bind(index, earlier)).binding->bound.workspace_bytes;
  }
  find_upcoming_weights();

  if (segment_.symbols.empty()) {
    layout_ = plan_arena(blocks);
    return;
  }
  std::optional<ArenaOrder>& order = earlier.order;
  if (order) layout_ = order->lay_out(blocks);
  if (!order || layout_.bytes > room) layout_ = order.emplace(blocks).lay_out(blocks);
}

const std::shared_ptr<const KernelBinding>& BoundSegment::bind(int step, SegmentMemory& earlier) const {
  const Program::LoadedStep& loaded = program_.steps[step];
  const auto values = segment_.step_symbols[step - segment_.begin] |
                      std::views::transform([this](Formula symbol) { return sizes_[symbol]; });
  std::shared_ptr<const KernelBinding>& binding = earlier.bindings[loaded.first_sharer];
  if (binding && std::ranges::equal(binding->values, values)) return binding;
  const auto size = static_cast<double>(sizes_[segment_.step_sizes[step - segment_.begin]]);
  const std::size_t way = way_to_run(program_.plan.routines[program_.plan.steps[step].routine], size);
  const Kernel& kernel = *loaded.kernels[way];
  return binding = std::make_shared<const KernelBinding>(std::vector(values.begin(), values.end()), symbols_, way,
                                                         &kernel, kernel.bind(*symbols_, threads_));
}

void BoundSegment::find_upcoming_weights() {
  std::span<const std::byte> next;
  for (int lap = 0; lap < 2; ++lap) {  // The first lap finds what follows the last steps.
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      step->upcoming = next;
      if (const auto weights = step->binding->kernel->weights(); !weights.empty()) next = weights;
    }
  }
}

void BoundSegment::test_checks() const {
  for (std::size_t i = 0; i < segment_.checks.size(); ++i) {
    if (sizes_[segment_.conditions[i]] != 0) continue;
    std::vector<std::string> inputs;
    for (const Type& type : program_.plan.inputs) {
      const std::string& name = program_.input_names[inputs.size()];
      inputs.push_back(fmt::format("'{}' {}", name, extents_text(evaluate(type.shape, *symbols_))));
    }
    fail(ErrorCode::invalid_argument, "the model cannot run on the inputs {}: {}", fmt::join(inputs, ", "),
         program_.plan.checks[segment_.checks[i]].message);
  }
}

void BoundSegment::launch_step(const BoundStep& own, RunState& state, const std::vector<void*>& buffers,
                               std::byte* arena, Handle stream, bool flipped) const {
  const int step = own.index;
  const std::size_t position = step - segment_.begin;
  std::vector<void*>& operands = state.operands;
  operands.clear();
  for (const int buffer : program_.plan.steps[step].inputs) {
    operands.push_back(own.binding->kernel->packs(static_cast<int>(operands.size())) ? nullptr : buffers[buffer]);
  }
  for (const int buffer : program_.plan.steps[step].outputs) operands.push_back(buffers[buffer]);
  if (program_.plan.steps[step].copies_cache && operands.front() == operands.back()) return;
  const Range range(state.executor, program_.steps[step].name.c_str());
  own.binding->bound.launch({operands, arena + layout_.offsets[segment_.scratch.size() + position],
                             state.faults + program_.steps[step].fault, stream, threads_,
                             ((segment_.begin + (&own - steps_.data())) % 2 == 1) != flipped, own.upcoming});
}

void BoundSegment::launch_all(RunState& state, const std::vector<void*>& buffers, std::byte* arena,
                              Handle stream) const {
  // Steps that are left out still pass on what they would have waited for.
  for (int next = segment_.begin; const BoundStep& step : steps_) {
    for (; next <= step.index; ++next) state.executor.begin_step(next, program_.order[next].awaited, stream);
    launch_step(step, state, buffers, arena, stream, false);
  }
}

void BoundSegment::launch(RunState& state, const std::vector<void*>& buffers, std::byte* arena, bool repeats,
                          const Launcher& launcher) {
  if (steps_.empty()) return;
  if (state.capturing) return launch_all(state, buffers, arena, state.stream);

  std::swap(addresses_, last_addresses_);
  addresses_.assign(1, arena);
  for (const int buffer : segment_.operands) addresses_.push_back(buffers[buffer]);
  if (recordings_.find(addresses_) == nullptr) recordings_.add(addresses_, {});
  Recording& recording = *recordings_.find(addresses_);
  if (!recording.replay) {
    // A graph costs as much as several runs, so it is not made for what has come back only by chance.
    constexpr int kOften = 4;
    if (++recording.visits < kOften && !(repeats && addresses_ == last_addresses_))
      return launcher([&](Handle stream) { launch_all(state, buffers, arena, stream); }, state.stream);
    recording.replay = state.executor.capture(
        [this, &state, buffers, arena](Handle stream) { launch_all(state, buffers, arena, stream); });
  }
  recording.replay(state.stream);
}

void BoundSegment::observe(RunState& state, const std::vector<void*>& buffers, std::byte* arena,
                           Observer& observer) const {
  const Plan& plan = program_.plan;
  for (const BoundStep& own : steps_) {
    const Step& step = plan.steps[own.index];
    const Routine& routine = plan.routines[step.routine];
    const std::size_t way = own.binding->way;
    observer.run({plan, step, way == 0 ? routine.tactic : routine.variants[way - 1].tactic, *symbols_, buffers,
                  program_.host_constants, state.executor, state.stream,
                  [&](Handle stream, bool flipped) { launch_step(own, state, buffers, arena, stream, flipped); }});
  }
}

}  // namespace ingot
