#include "schedule/pairs.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/kept_result.h"
#include "ir/origins.h"
#include "schedule/operands.h"

namespace ingot {
namespace {

bool is_product(const Task& task) { return task.anchor && is<op::Conv, op::MatMul>(*task.anchor); }

/// The steps between the elements of `whole` that a step reads as one of its inputs. Empty if it may read them all.
Ints steps_read(const Plan& plan, const Step& step, int slot, const Operand& whole) {
  if (step.host_op) return {};
  const Task &own = plan.routines[step.routine].task, &task = own.is_pair() ? own.parts[0] : own;
  const auto* conv = task.anchor ? std::get_if<op::Conv>(&*task.anchor) : nullptr;
  if (!conv || slot >= task.anchor_inputs || slot % 2 == 1 || !same_addresses(task.inputs[slot], whole)) return {};
  const op::Window& window = conv->window;
  const bool is_pointwise =
      !conv->transposed && std::ranges::max(window.size) == 1 && window.pads_before == Coords(window.size.size(), 0);
  if (slot == 0 && !is_pointwise) return {};
  Ints steps = slot == 0 ? window.strides : conv->shortcut_strides;
  steps.insert(steps.begin(), {1, 1});
  return steps;
}

/// A step, and the input at which it reads a buffer. A negative one stands for a write.
using Mention = std::pair<int, int>;

/// As much of the result of step `index` as is needed by steps other than the next.
Operand kept_part(const Plan& plan, int index, std::span<const Mention> mentions) {
  const Operand& whole = plan.routines[plan.steps[index].routine].task.outputs[0];
  std::set<Ints> needed;
  for (const auto& [step, slot] : mentions) {
    if (step != index && step != index + 1)
      needed.insert(slot < 0 ? Ints() : steps_read(plan, plan.steps[step], slot, whole));
  }
  return needed.size() == 1 ? thinned(whole, *needed.begin()) : whole;
}

std::map<int, Task> find_pairs(const Plan& plan) {
  std::vector<std::vector<Mention>> mentions(plan.buffers.size());
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    for (int slot = 0; const int buffer : plan.steps[index].inputs) mentions[buffer].emplace_back(index, slot++);
    for (const int buffer : plan.steps[index].outputs) mentions[buffer].emplace_back(index, -1);
  }
  std::map<int, Task> pairs;
  for (int index = 0; index + 1 < std::ssize(plan.steps); ++index) {
    const Step &step = plan.steps[index], &next = plan.steps[index + 1];
    if (step.host_op || next.host_op) continue;
    const Task &first = plan.routines[step.routine].task, &second = plan.routines[next.routine].task;
    const bool may_ride = second.meaning && is<op::Pool, op::Moments>(*second.meaning);
    if (!is_product(first) || !(is_product(second) || may_ride) || !stores_at_its_axes(first)) continue;
    // Chained products would compute the spare rows, and a second part must not read any that the first leaves out.
    if (first.has_spare_rows() && !(may_ride && second.has_spare_rows())) continue;
    const int middle = step.outputs[0];
    if (next.inputs[0] != middle || std::ranges::count(next.inputs, middle) > 1) continue;
    if (!same_addresses(first.outputs[0], second.inputs[0])) continue;

    Task& pair = pairs[index] = {.inputs = first.inputs, .outputs = second.outputs, .parts = {first, second}};
    pair.inputs.insert(pair.inputs.end(), second.inputs.begin() + 1, second.inputs.end());
    if (plan.buffers[middle].kind == Buffer::Kind::output) {
      pair.outputs.push_back(first.outputs[0]);
    } else if (mentions[middle].size() > 2) {
      pair.outputs.push_back(kept_part(plan, index, mentions[middle]));
    }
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
