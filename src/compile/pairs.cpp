#include "compile/pairs.h"

#include <algorithm>
#include <ranges>

#include "compile/operands.h"
#include "ir/origins.h"

namespace ingot {
namespace {

bool is_product(const Task& task) { return task.anchor && is<op::Conv, op::MatMul>(*task.anchor); }

bool stores_at_its_axes(const Task& task) {
  const Shape& shape = task.outputs[0].shape;
  if (shape != extents_of(task.nest.axes)) return false;
  const Coords& at = std::ranges::find(task.nest.code, Opcode::store, &Instruction::opcode)->at;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (at[axis] != task.nest.axes[axis] && shape[axis] != 1) return false;
  }
  return true;
}

std::map<int, Task> find_pairs(const Plan& plan) {
  std::vector<int> mentions(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const int buffer : step.inputs) ++mentions[buffer];
    for (const int buffer : step.outputs) ++mentions[buffer];
  }
  std::map<int, Task> pairs;
  for (int index = 0; index + 1 < std::ssize(plan.steps); ++index) {
    const Step &step = plan.steps[index], &next = plan.steps[index + 1];
    if (step.host_op || next.host_op) continue;
    const Task &first = plan.routines[step.routine].task, &second = plan.routines[next.routine].task;
    if (!is_product(first) || !(is_product(second) || second.meaning) || !stores_at_its_axes(first)) continue;
    const int middle = step.outputs[0];
    if (next.inputs[0] != middle || std::ranges::count(next.inputs, middle) > 1) continue;
    if (!same_addresses(first.outputs[0], second.inputs[0])) continue;

    Task& pair = pairs[index] = {.inputs = first.inputs, .outputs = second.outputs, .parts = {first, second}};
    pair.inputs.insert(pair.inputs.end(), second.inputs.begin() + 1, second.inputs.end());
    if (mentions[middle] > 2 || plan.buffers[middle].kind == Buffer::Kind::output)
      pair.outputs.push_back(first.outputs[0]);
  }
  return pairs;
}

void drop_unused_routines(Plan& plan) {
  std::vector<Routine> used;
  std::map<int, int> numbers;
  for (Step& step : plan.steps) {
    if (step.host_op) continue;
    const auto [number, is_new] = numbers.try_emplace(step.routine, static_cast<int>(used.size()));
    if (is_new) used.push_back(std::move(plan.routines[step.routine]));
    step.routine = number->second;
  }
  plan.routines = std::move(used);
}

}  // namespace

Pairs add_pairs(Plan& plan, const Microseconds& estimate, const std::function<bool(const Task& pair)>& is_wanted) {
  constexpr double kHopeless = 1.3;
  struct Kind {
    Task task;
    double ratio;
    std::optional<int> routine;  // Negative if it is not wanted.
  };
  std::map<std::string, Kind> kinds;
  std::multimap<double, std::pair<int, Kind*>> best_first;
  for (const auto& [step, task] : find_pairs(plan)) {
    const auto [kind, is_new] = kinds.try_emplace(text(task), task);
    if (is_new) kind->second.ratio = ratio_to_parts(task, estimate);
    if (kind->second.ratio < kHopeless) best_first.emplace(kind->second.ratio, std::pair(step, &kind->second));
  }

  Pairs pairs;
  std::vector<bool> taken(plan.steps.size());
  for (const auto& [step, kind] : std::views::values(best_first)) {
    if (taken[step] || taken[step + 1]) continue;
    taken[step] = taken[step + 1] = true;
    if (!kind->routine) {
      kind->routine = is_wanted(kind->task) ? static_cast<int>(plan.routines.size()) : -1;
      if (*kind->routine >= 0) plan.routines.push_back({.task = kind->task});
    }
    if (*kind->routine >= 0) pairs[step] = *kind->routine;
  }
  return pairs;
}

void join_pairs(Plan& plan, const Pairs& pairs) {
  std::vector<Step> steps;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    Step& step = steps.emplace_back(std::move(plan.steps[index]));
    const auto found = pairs.find(index);
    if (found == pairs.end()) continue;
    const Step& second = plan.steps[++index];
    step.routine = found->second;
    step.inputs.insert(step.inputs.end(), second.inputs.begin() + 1, second.inputs.end());
    step.outputs.insert(step.outputs.begin(), second.outputs[0]);
    step.outputs.resize(plan.routines[step.routine].task.outputs.size());
    merge_origins(step.origins, second.origins);
  }
  plan.steps = std::move(steps);
  drop_unused_routines(plan);
}

}  // namespace ingot
