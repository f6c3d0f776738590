#include "ir/text.h"

#include <fmt/ranges.h>

#include <array>
#include <utility>

#include "ir/task.h"

namespace ingot {
namespace {

template <class Range, class Show>
std::string join(const Range& items, const Show& show) {
  std::string result;
  const char* separator = "";
  for (const auto& item : items) result += std::exchange(separator, ", ") + show(item);
  return result;
}

/// Puts `lines`, each of which ends in a newline, in braces.
std::string block(std::string_view lines) {
  std::string result = "{\n";
  for (std::size_t end = 0; (end = lines.find('\n')) != std::string_view::npos; lines.remove_prefix(end + 1)) {
    result.append("  ").append(lines.substr(0, end + 1));
  }
  return result + "}";
}

std::string show(Number value, DType dtype) {
  if (dtype == DType::f32) return fmt::to_string(static_cast<float>(value.real));
  if (dtype == DType::u64) return fmt::to_string(static_cast<std::uint64_t>(value.integer));
  return is_float(dtype) ? fmt::to_string(value.real) : fmt::to_string(value.integer);
}

std::string show(Reduction reduction) {
  return std::array{"sum", "product", "min", "max"}.at(static_cast<std::size_t>(reduction));
}
std::string show(op::Pool::Mode mode) {
  return std::array{"max", "average", "average_counting_pads"}.at(static_cast<std::size_t>(mode));
}
std::string show(op::Attention::Packed packed) {
  return std::array{"nothing", "keys_and_values", "everything"}.at(static_cast<std::size_t>(packed));
}
std::string show(op::Recurrent::Cell cell) {
  return std::array{"tanh", "relu", "gru", "lstm"}.at(static_cast<std::size_t>(cell));
}
std::string show(const std::string& bytes) { return fmt::format("{:?}", bytes); }
std::string show(const Shape& exprs) { return text(exprs); }
std::string show(const Nest& nest) { return block(text(nest)); }
std::string show(const std::shared_ptr<const Graph>& graph) { return graph ? block(text(*graph)) : "{}"; }
std::string show(const Ints& values) {
  return "[" + join(values, [](auto v) { return std::to_string(v); }) + "]";
}
std::string show(ValueId value) {
  return value.result == 0 ? fmt::format("%{}", value.node) : fmt::format("%{}.{}", value.node, value.result);
}
template <class T>
  requires std::is_arithmetic_v<T>
std::string show(T value) {
  return fmt::to_string(value);
}

std::string show(const Tensor& tensor) {
  constexpr std::int64_t kShownElements = 8;
  if (tensor.count() > kShownElements) return "[...]";
  std::vector<Number> values;
  for (std::int64_t i = 0; i < tensor.count(); ++i) values.push_back(load_number(tensor.data(), tensor.dtype(), i));
  return "[" + join(values, [&](Number value) { return show(value, tensor.dtype()); }) + "]";
}

/// Flags are shown by name, and only when set. Empty lists are left out.
template <class T>
std::string attributes(const T& value) {
  std::string result;
  for_each_field(value, [&]<class Field>(std::string_view name, const Field& field) {
    if constexpr (std::is_same_v<Field, op::Window> || std::is_same_v<Field, op::Coding>) {
      result += attributes(field);
    } else if constexpr (std::is_same_v<Field, bool>) {
      if (field) result.append(" ").append(name);
    } else if constexpr (!std::is_same_v<Field, Fn>) {
      if (const std::string shown = show(field); shown != "[]") result.append(" ").append(name).append("=" + shown);
    }
  });
  return result;
}

std::string attributes(const Op& op) {
  return std::visit([](const auto& kind) { return attributes(kind); }, op);
}

std::string declare(const Expr& variable) { return variable.text() + " < " + variable.atom()->a.text(); }

std::string show(const Instruction& instruction) {
  const std::string args = join(instruction.args, [](int arg) { return "v" + std::to_string(arg); });
  const std::string guard = instruction.guard == 1 ? "" : " if " + instruction.guard.text();
  const std::string place = std::to_string(instruction.slot) + text(instruction.at);
  // clang-format off
  switch (instruction.opcode) {
    case Opcode::constant: return show(Number{.integer = instruction.bits}, instruction.dtype);
    case Opcode::index: return "index " + instruction.at[0].text();
    case Opcode::load: return "in" + place + guard;
    case Opcode::reload: return "out" + place + guard;
    case Opcode::apply: return fmt::format("{}({})", name_of(instruction.fn), args);
    case Opcode::narrow: return fmt::format("narrow({}) to {}", args, name_of(instruction.narrow_to));
    case Opcode::as_index: return fmt::format("as_index({}) {}{}", args, declare(instruction.at[0]), guard);
    case Opcode::anchor: return "anchor";
    case Opcode::reduce: return fmt::format("reduce {}({})", show(instruction.reduction), args);
    case Opcode::store: return fmt::format("out{} = {}{}", place, args, guard);
  }
  // clang-format on
  return "?";
}

std::string show(const Operand& operand) {
  return fmt::format("{}{} strides={} offset={}{}{}", name_of(operand.dtype), text(operand.shape),
                     text(operand.strides), operand.offset.text(), operand.constant ? " constant" : "",
                     operand.sparse_axis ? fmt::format(" sparse_axis={}", *operand.sparse_axis) : "");
}

}  // namespace

std::string text(const Type& type) { return std::string(name_of(type.dtype)) + text(type.shape); }

std::string_view name_of(const Op& op) {
  if (const auto* map = std::get_if<op::Map>(&op)) return name_of(map->fn);
  return std::visit([](const auto& kind) { return kind.kName; }, op);
}

std::string text(const Op& op) { return std::string(name_of(op)) + attributes(op); }

std::string text(const Nest& nest) {
  std::string result = "parallel " + join(nest.axes, declare) + "\n";
  for (const Stage& stage : nest.stages) {
    std::string body;
    for (int i = stage.begin; i < stage.end; ++i) {
      const Instruction& instruction = nest.code[i];
      if (instruction.opcode != Opcode::store) body += fmt::format("v{}: {} = ", i, name_of(instruction.dtype));
      body += show(instruction) + "\n";
    }
    const std::string loop = (stage.ordered ? "in order " : "for ") + join(stage.axes, declare);
    result += stage.axes.empty() ? body : loop + " " + block(body) + "\n";
  }
  return result;
}

std::string text(const Graph& graph) {
  std::string result;
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    const std::string inputs = join(node.inputs, [](ValueId input) { return show(input); });
    result += fmt::format("%{}: {} = {}{}{}", id, join(node.results, [](const Type& type) { return text(type); }),
                          name_of(node.op), inputs.empty() ? "" : "(" + inputs + ")", attributes(node.op));
    if (!node.origins.empty()) result += "  # " + join(node.origins, [](const std::string& name) { return name; });
    result += '\n';
  }
  for (const Port& port : graph.inputs) result += fmt::format("input {:?} = {}\n", port.name, show(port.value));
  for (const Port& port : graph.outputs) result += fmt::format("output {:?} = {}\n", port.name, show(port.value));
  for (const Check& check : graph.checks) result += fmt::format("check {}\n", check.condition.text());
  return result;
}

std::string text(const Task& task) {
  if (task.is_pair()) {
    return fmt::format("{}{} by\n{}", text(task.parts[0]), task.keeps_first_result() ? "kept, and read" : "read only",
                       text(task.parts[1]));
  }
  std::string result;
  for (std::size_t i = 0; i < task.members.size(); ++i)
    result += fmt::format("member on {} of {}:\n{}", task.wiring[i], task.inputs.size() + task.outputs.size(),
                          text(task.members[i]));
  if (task.is_bypass()) return result;
  for (const Expr& symbol : symbols_of(task)) {
    result += fmt::format("{} in [{}, {}]\n", symbol.text(), symbol.range().min, symbol.range().max);
  }
  for (std::size_t i = 0; i < task.inputs.size(); ++i) result += fmt::format("in{}: {}\n", i, show(task.inputs[i]));
  for (std::size_t i = 0; i < task.outputs.size(); ++i) result += fmt::format("out{}: {}\n", i, show(task.outputs[i]));
  if (task.anchor) {
    result += fmt::format("anchor = {} of {} inputs in {}{}\n", text(*task.anchor), task.anchor_inputs,
                          name_of(task.operand_type), task.tf32 ? " or tf32" : "");
  }
  if (task.algorithm) {
    return result + fmt::format("algorithm = {} in {}{}\n", text(*task.algorithm), name_of(task.operand_type),
                                task.tf32 ? " or tf32" : "");
  }
  if (task.has_spare_rows()) result += fmt::format("spare rows along {}\n", task.row_axes);
  if (task.meaning) result += fmt::format("meaning = {}\n", text(*task.meaning));
  return result + text(task.nest);
}

}  // namespace ingot
