#include "plan/sparse_layers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/logging.h"
#include "ir/sparsity.h"
#include "ir/views.h"
#include "plan/text.h"

namespace ingot {
namespace {

/// Null unless the input is a constant that the plan holds, which those that its setup makes are not.
const Tensor* stored_input(const Plan& plan, const Step& step, int slot) {
  const Buffer& buffer = plan.buffers[step.inputs[slot]];
  const bool is_stored = buffer.kind == Buffer::Kind::constant && buffer.index < std::ssize(plan.constants);
  return is_stored ? &plan.constants[buffer.index] : nullptr;
}

/// The task as it is, unless all its weights are sparse.
Task marked_task(const Plan& plan, const Step& step, const Task& task) {
  Task marked = task;
  for (int slot = 1; slot < task.anchor_inputs; slot += 2) {
    Operand& weights = marked.inputs[slot];
    const Tensor* stored = stored_input(plan, step, slot);
    weights.sparse_axis = sparsifiable_axis(*task.anchor, weights.shape);
    const bool has_fixed_places = static_extents(weights.strides) && weights.offset.constant();
    if (stored == nullptr || !weights.sparse_axis || !has_fixed_places || !is_two_of_four(weights, stored->data()))
      return task;
  }
  return marked;
}

struct SparseLayers {
  std::vector<std::string> eligible, chosen;

  void add(const Plan& plan) {
    for (const Step& step : plan.steps) {
      for (const auto& body : step.bodies) add(*body);
      if (step.host_op || !has_sparse_weights(plan.routines[step.routine].task)) continue;
      const Routine& routine = plan.routines[step.routine];
      eligible.push_back(name_of(plan, step));
      if (is_sparse(routine.tactic)) chosen.push_back(eligible.back());
    }
  }
};

}  // namespace

void mark_sparse_weights(Plan& plan) {
  const std::vector<Routine> routines = std::exchange(plan.routines, {});
  std::unordered_map<std::string, int> numbers;
  for (Step& step : plan.steps) {
    for (const auto& body : step.bodies) mark_sparse_weights(*body);
    if (step.host_op) continue;
    Task task = marked_task(plan, step, routines[step.routine].task);
    const auto [number, is_new] = numbers.try_emplace(text(task), static_cast<int>(plan.routines.size()));
    if (is_new) plan.routines.push_back({.task = std::move(task)});
    step.routine = number->second;
  }
}

bool has_sparse_weights(const Task& task) {
  const Task& first = task.is_pair() ? task.parts[0] : task;
  return first.anchor_inputs > 1 && first.inputs[1].sparse_axis;
}

void report_sparse_layers(const Plan& plan) {
  SparseLayers layers;
  layers.add(plan);
  log(Severity::info, "Sparsity: {} steps have 2:4 sparse weights, and {} of them use a sparse kernel.",
      layers.eligible.size(), layers.chosen.size());
  log(Severity::verbose, "Eligible for a sparse kernel: {}", fmt::join(layers.eligible, "; "));
  log(Severity::verbose, "Using a sparse kernel: {}", fmt::join(layers.chosen, "; "));
}

}  // namespace ingot
