#include "schedule/bypasses.h"

#include <algorithm>
#include <map>

#include "ir/origins.h"
#include "schedule/operands.h"

namespace ingot {
namespace {

using Members = std::vector<int>;  // In Plan::steps, in order.

struct Bypass {
  Members members;
  Task task;
  Step step;
};

class Finder {
 public:
  explicit Finder(const Plan& plan) : plan_(plan), readers_(plan.buffers.size()), writers_(plan.buffers.size()) {
    for (int index = 0; index < std::ssize(plan.steps); ++index) {
      for (const int buffer : plan.steps[index].inputs) readers_[buffer].push_back(index);
      for (const int buffer : plan.steps[index].outputs) writers_[buffer].push_back(index);
      if (plan.steps[index].host_op) host_steps_.push_back(index);
    }
  }

  /// The ways to make a bypass around a step, the most ambitious first.
  std::vector<Members> choices_at(int index) const {
    const Task* task = task_of(index);
    if (task == nullptr || !task->anchor || is<op::Conv>(*task->anchor)) return {};
    if (is<op::Attention>(*task->anchor)) return {with_makers({index}, 3), {index}};
    if (!is_gate(index)) return {with_makers({index}, 1), {index}};
    return {with_makers({index, index + 1}, 1), {index, index + 1}, {index}};
  }

  Bypass bypass_of(const Members& members) const {
    Bypass bypass{members};
    auto& [unused, task, step] = bypass;
    std::map<int, int> makers;  // By buffer.
    for (const int index : members) {
      const Step& member = plan_.steps[index];
      Ints& wires = task.wiring.emplace_back();
      for (const Operand& input : task.members.emplace_back(*task_of(index)).inputs) {
        const int buffer = member.inputs[wires.size()];
        wires.push_back(makers.contains(buffer) ? -1 - makers[buffer] : std::ssize(task.inputs));
        if (makers.contains(buffer)) continue;
        task.inputs.push_back(input);
        step.inputs.push_back(buffer);
      }
      wires.push_back(-std::ssize(task.members));
      makers[member.outputs[0]] = static_cast<int>(task.members.size()) - 1;
      merge_origins(step.origins, member.origins);
    }

    // Until now, wire -1 - N has stood for the result of member N.
    Ints numbers(members.size());
    std::int64_t next = std::ssize(task.inputs);
    for (const bool is_kept : {true, false}) {
      for (std::size_t i = members.size(); i-- > 0;) {
        const int buffer = plan_.steps[members[i]].outputs[0];
        if (is_kept != (i + 1 == members.size() || !is_private(buffer, members))) continue;
        numbers[i] = next++;
        if (!is_kept) continue;
        task.outputs.push_back(task.members[i].outputs[0]);
        step.outputs.push_back(buffer);
      }
    }
    for (Ints& wires : task.wiring) {
      for (std::int64_t& wire : wires) wire = wire < 0 ? numbers[-1 - wire] : wire;
    }
    step.bypassed = static_cast<int>(members.size());
    return bypass;
  }

 private:
  /// Null unless the step can be a member.
  const Task* task_of(int index) const {
    if (index >= std::ssize(plan_.steps) || plan_.steps[index].host_op) return nullptr;
    const Task& task = plan_.routines[plan_.steps[index].routine].task;
    if (!row_counting_inputs(task).empty()) return nullptr;
    return task.is_pair() || task.algorithm || task.outputs.size() != 1 ? nullptr : &task;
  }

  bool is_private(int buffer, const Members& members) const {
    return plan_.buffers[buffer].kind == Buffer::Kind::scratch &&
           std::ranges::all_of(readers_[buffer], [&](int reader) { return std::ranges::count(members, reader) > 0; });
  }

  /// Whether all that a step reads of a buffer is what the one step that writes it has written.
  bool reads_as_written(int reader, int buffer) const {
    if (writers_[buffer].size() != 1 || task_of(writers_[buffer][0]) == nullptr) return false;
    for (int slot = 0; const Operand& input : task_of(reader)->inputs) {
      if (plan_.steps[reader].inputs[slot++] == buffer &&
          !same_addresses(input, task_of(writers_[buffer][0])->outputs[0]))
        return false;
    }
    return true;
  }

  /// Whether the next step multiplies the same rows, and its epilogue is the only reader of this product.
  bool is_gate(int index) const {
    const Task *first = task_of(index), *second = task_of(index + 1);
    if (second == nullptr || !second->anchor || second->anchor->index() != first->anchor->index()) return false;
    const Step &step = plan_.steps[index], &next = plan_.steps[index + 1];
    const int gate = step.outputs[0];
    return next.inputs[0] == step.inputs[0] && same_addresses(first->inputs[0], second->inputs[0]) &&
           !readers_[gate].empty() && is_private(gate, {index + 1}) && reads_as_written(index + 1, gate);
  }

  /// Whether a step could as well run just before a later one.
  bool can_wait(int index, int until) const {
    const auto has_one_between = [&](const std::vector<int>& steps, int end) {
      const auto found = std::ranges::upper_bound(steps, index);
      return found != steps.end() && *found < end;
    };
    const Step& step = plan_.steps[index];
    return !has_one_between(host_steps_, until) && !has_one_between(readers_[step.outputs[0]], until) &&
           std::ranges::none_of(step.inputs, [&](int buffer) { return has_one_between(writers_[buffer], until + 2); });
  }

  /// Adds the plain Nests that make the first `operands` of the first member.
  Members with_makers(Members members, int operands) const {
    const Members readers = members;
    for (const int buffer : std::span(plan_.steps[readers[0]].inputs).first(operands)) {
      if (!std::ranges::all_of(readers, [&](int reader) { return reads_as_written(reader, buffer); })) continue;
      const int maker = writers_[buffer][0];
      if (!task_of(maker)->anchor && can_wait(maker, readers[0]) && std::ranges::count(members, maker) == 0)
        members.push_back(maker);
    }
    std::ranges::sort(members);
    return members;
  }

  const Plan& plan_;
  std::vector<std::vector<int>> readers_, writers_;  // By buffer, in order.
  std::vector<int> host_steps_;
};

}  // namespace

void add_bypasses(Plan& plan, const Backend& backend, const Target& target) {
  const Finder finder(plan);
  std::map<int, Bypass> bypasses;  // By their last members.
  std::vector<bool> is_member(plan.steps.size());
  std::map<std::string, Expr> conditions;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    if (is_member[index]) continue;
    for (const Members& members : finder.choices_at(index)) {
      Bypass bypass = finder.bypass_of(members);
      const auto [known, is_new] = conditions.try_emplace(text(bypass.task));
      if (is_new) known->second = backend.when_to_bypass(bypass.task, target);
      if (known->second == 0) continue;
      bypass.step.condition = known->second;
      for (const int member : members) is_member[member] = true;
      bypasses.emplace(members.back(), std::move(bypass));
      break;
    }
  }

  std::map<std::string, int> routines;
  std::vector<Step> steps;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    if (!is_member[index]) steps.push_back(std::move(plan.steps[index]));
    if (!bypasses.contains(index)) continue;
    auto& [members, task, step] = bypasses.at(index);
    const auto [routine, is_new] = routines.try_emplace(text(task), static_cast<int>(plan.routines.size()));
    if (is_new) plan.routines.push_back({.task = std::move(task)});
    step.routine = routine->second;
    steps.push_back(std::move(step));
    for (const int member : members) steps.push_back(std::move(plan.steps[member]));
  }
  plan.steps = std::move(steps);
}

}  // namespace ingot
