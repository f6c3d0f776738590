#include "plan/text.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/text.h"

namespace ingot {
namespace {

std::string types_text(std::span<const Operand> operands, const Bindings& symbols) {
  std::vector<std::string> types;
  for (const Operand& operand : operands) {
    Type type{operand.dtype, {}};
    for (const Expr& extent : operand.shape) type.shape.push_back(extent.substitute(symbols));
    types.push_back(text(type));
  }
  return fmt::to_string(fmt::join(types, ", "));
}

std::string_view kind_of(const Task& task) {
  if (task.algorithm) return name_of(*task.algorithm);
  if (task.anchor || task.meaning) return name_of(task.anchor ? *task.anchor : *task.meaning);
  const bool loops = std::ranges::any_of(task.nest.stages, [](const Stage& stage) { return !stage.axes.empty(); });
  return loops ? "reduction" : "elementwise";
}

std::string buffers_text(const Plan& plan, const std::vector<int>& buffers) {
  static constexpr const char* kPrefixes[] = {"in", "out", "const", "t", "draws"};
  std::vector<std::string> names;
  for (const int id : buffers) {
    const Buffer& buffer = plan.buffers[id];
    const int number = buffer.kind == Buffer::Kind::scratch ? id : buffer.index;
    names.push_back(fmt::format("{}{}", kPrefixes[static_cast<int>(buffer.kind)], number));
  }
  return fmt::to_string(fmt::join(names, ", "));
}

void print(const Plan& plan, const std::string& indent, std::string& out) {
  for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
    out += fmt::format("{}in{}: {}\n", indent, i, text(plan.inputs[i]));
  }
  if (plan.setup) {
    out += indent + "at load\n";
    print(*plan.setup, indent + "  ", out);
  }
  for (const Check& check : plan.checks) out += fmt::format("{}check {}\n", indent, check.condition);
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    out += fmt::format("{}step {}: {}\n", indent, i, summary(plan, step));
    out += fmt::format("{}  ({}) -> ({})\n", indent, buffers_text(plan, step.inputs), buffers_text(plan, step.outputs));
    if (step.bypassed > 0)
      out += fmt::format("{}  in place of the next {} if {}\n", indent, step.bypassed, step.condition);
    for (const Variant& variant : step.host_op ? std::vector<Variant>() : plan.routines[step.routine].variants) {
      out += fmt::format("{}  at sizes {} to {} [{}]\n", indent, variant.least, variant.most, text(variant.tactic));
    }
    if (!step.origins.empty()) out += fmt::format("{}  from {}\n", indent, fmt::join(step.origins, ", "));
    for (const auto& body : step.bodies) {
      out += indent + "  body\n";
      print(*body, indent + "    ", out);
    }
  }
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    out += fmt::format("{}out{}: {}\n", indent, i, text(plan.outputs[i]));
  }
}

}  // namespace

std::string range_text(Interval range) {
  if (range.min == range.max) return std::to_string(range.min);
  return range.max == Interval().max ? fmt::format("{} or more", range.min)
                                     : fmt::format("{} to {}", range.min, range.max);
}

std::string text(const Target& target) {
  if (target == Target{target.backend, target.model}) return fmt::format("{} ({})", target.model, target.backend);
  return fmt::format("{} ({}, architecture {}, {} processors, {} shared bytes)", target.model, target.backend,
                     target.architecture, target.processors, target.shared_bytes);
}

std::string text(const Tactic& tactic) {
  std::string out = tactic.kernel;
  for (const auto& [name, value] : tactic.settings) out += fmt::format(" {}={}", name, value);
  return out;
}

std::string text(const Plan& plan) {
  std::string out;
  print(plan, "", out);
  return out;
}

std::string summary(const Task& task, const Bindings& symbols) {
  constexpr std::size_t kMostInputs = 4;
  if (task.is_pair()) {
    return fmt::format("{}, then {} -> {}", summary(task.parts[0], symbols), kind_of(task.parts[1]),
                       types_text(task.parts[1].outputs, symbols));
  }
  if (task.is_bypass()) {
    std::vector<std::string_view> kinds;
    for (const Task& member : std::span(task.members).first(task.members.size() - 1)) kinds.push_back(kind_of(member));
    return fmt::format("{}{}{}", summary(task.main(), symbols), kinds.empty() ? "" : ", after ",
                       fmt::join(kinds, ", "));
  }
  const std::size_t shown = task.anchor ? task.anchor_inputs : std::min(task.inputs.size(), kMostInputs);
  const std::size_t others = task.inputs.size() - shown;
  return fmt::format("{} {}{} -> {}", kind_of(task), types_text(std::span(task.inputs).first(shown), symbols),
                     others > 0 ? fmt::format(" and {} more", others) : "", types_text(task.outputs, symbols));
}

std::string summary(const Plan& plan, const Step& step, const Bindings& symbols) {
  if (step.host_op) return fmt::format("{} [host]", name_of(*step.host_op));
  const Routine& routine = plan.routines[step.routine];
  const std::string task = summary(routine.task, symbols);
  return routine.tactic.kernel.empty() ? task : fmt::format("{} [{}]", task, text(routine.tactic));
}

std::string_view kind_of(const Plan& plan, const Step& step) {
  if (step.host_op) return name_of(*step.host_op);
  const Task& task = plan.routines[step.routine].task;
  return kind_of(task.main());
}

std::string name_of(const Plan& plan, const Step& step) {
  return fmt::format("{} {}{}{}", kind_of(plan, step), &step - plan.steps.data(), step.origins.empty() ? "" : ": ",
                     fmt::join(step.origins, " + "));
}

}  // namespace ingot
