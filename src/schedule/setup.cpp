#include "schedule/setup.h"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include "ir/views.h"

namespace ingot {
namespace {

/// Past this, weights of a few bits are expanded on every run, since they were packed to fit the device.
constexpr double kMostSetupBytes = 4e9;

bool can_fault(const Task& task) {
  const auto checks_index = [](const Instruction& each) { return each.opcode == Opcode::as_index && each.guard != 0; };
  return task.runs<op::Scatter>() != nullptr || std::ranges::any_of(task.nest.code, checks_index);
}

class SetupFinder {
 public:
  explicit SetupFinder(const Plan& plan) : plan_(plan), is_early_(plan.steps.size(), true) {
    for (const Buffer& buffer : plan.buffers) {
      const bool may_be_made = buffer.kind == Buffer::Kind::scratch && static_extents(buffer.type.shape);
      is_fixed_.push_back(buffer.kind == Buffer::Kind::constant || may_be_made);
    }
    // A buffer may have several writers, and one late writer makes the others late.
    while (rule_out_more()) continue;
  }

  bool is_early(std::size_t step) const { return is_early_[step]; }

 private:
  bool rule_out_more() {
    bool found = false;
    double bytes = 0;
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
      if (!is_early_[i]) continue;
      const Step& step = plan_.steps[i];
      if (could_be_early(step)) {
        for (const int buffer : step.outputs) bytes += bytes_of(plan_.buffers[buffer].type);
        if (bytes <= kMostSetupBytes) continue;
      }
      is_early_[i] = false;
      for (const int buffer : step.outputs) is_fixed_[buffer] = false;
      found = true;
    }
    return found;
  }

  bool could_be_early(const Step& step) const {
    const auto is_fixed = [&](int buffer) { return is_fixed_[buffer]; };
    if (step.host_op || step.inputs.empty() || !std::ranges::all_of(step.inputs, is_fixed) ||
        !std::ranges::all_of(step.outputs, is_fixed))
      return false;
    const Task& task = plan_.routines[step.routine].task;
    return symbols_of(task).empty() && !can_fault(task);
  }

  static double bytes_of(const Type& type) {
    auto bytes = static_cast<double>(size_of(type.dtype));
    for (const Expr& extent : type.shape) bytes *= static_cast<double>(extent.offset());
    return bytes;
  }

  const Plan& plan_;
  std::vector<bool> is_early_, is_fixed_;
};

/// Appends steps to a plan that has no routines yet.
struct StepWriter {
  Plan& plan;
  std::unordered_map<std::string, int> routines;

  void add(Step step, const std::vector<Routine>& from) {
    if (!step.host_op) {
      Task task = from[step.routine].task;
      for (std::size_t slot = 0; slot < step.inputs.size(); ++slot) {
        task.inputs[slot].constant = plan.buffers[step.inputs[slot]].kind == Buffer::Kind::constant;
      }
      const auto [entry, is_new] = routines.try_emplace(text(task), static_cast<int>(plan.routines.size()));
      if (is_new) plan.routines.push_back({.task = std::move(task)});
      step.routine = entry->second;
    }
    plan.steps.push_back(std::move(step));
  }
};

}  // namespace

Plan with_setup(Plan plan) {
  const SetupFinder finder(plan);
  std::vector<bool> is_made(plan.buffers.size());
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    for (const int buffer : plan.steps[i].outputs) is_made[buffer] = finder.is_early(i);
  }
  if (std::ranges::count(is_made, true) == 0) return plan;

  Plan setup{.constants = plan.constants, .buffers = plan.buffers};
  for (Buffer& buffer : setup.buffers) {
    if (buffer.kind != Buffer::Kind::constant) buffer.kind = Buffer::Kind::scratch;
  }
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    for (const int index : plan.steps[i].inputs) {
      Buffer& buffer = plan.buffers[index];
      if (finder.is_early(i) || !is_made[index] || buffer.kind == Buffer::Kind::constant) continue;
      setup.buffers[index] = {Buffer::Kind::output, static_cast<int>(setup.outputs.size()), buffer.type};
      buffer = {Buffer::Kind::constant, static_cast<int>(plan.constants.size() + setup.outputs.size()), buffer.type};
      setup.outputs.push_back(buffer.type);
    }
  }
  const std::vector<Routine> routines = std::exchange(plan.routines, {});
  const std::vector<Step> steps = std::exchange(plan.steps, {});
  StepWriter early{setup}, late{plan};
  for (std::size_t i = 0; i < steps.size(); ++i) (finder.is_early(i) ? early : late).add(steps[i], routines);
  plan.setup = std::make_shared<Plan>(std::move(setup));
  return plan;
}

}  // namespace ingot
