#include "cuda/families/few_queries/operands.h"

#include <fmt/format.h>

#include <algorithm>

#include "cuda/attention/problem.h"
#include "cuda/emit/body.h"
#include "cuda/emit/bypass.h"
#include "ir/nest_builder.h"

namespace ingot::cuda {
namespace {

bool varies_in_row(const Nest& nest, int instruction) {
  std::vector<bool> varies;
  bool has_varying_index = false;
  for (const Instruction& each : std::span(nest.code).first(instruction + 1)) {
    const auto uses_column = [&](const Expr& expr) { return expr.uses(nest.axes.back()); };
    varies.push_back(has_varying_index || uses_column(each.guard) || std::ranges::any_of(each.at, uses_column) ||
                     std::ranges::any_of(each.args, [&](int arg) { return varies[arg]; }));
    has_varying_index |= each.opcode == Opcode::as_index && varies.back();
  }
  return varies.back();
}

/// Whether an instruction reads an input just as the task would store it, in chunks.
bool copies(const Task& task, const Instruction& load) {
  if (load.opcode != Opcode::load || !is_own_point(task.nest, load.at)) return false;
  const Operand& input = task.inputs[load.slot];
  return input.dtype == task.outputs[0].dtype && has_whole_chunks(input) &&
         (load.guard == 1 || load.guard == less(task.nest.axes[2], input.shape[2]));
}

/// The rows that a formula takes from an input as they are, as from a cache. They cost far less than the others.
struct OldRows {
  static std::optional<OldRows> of(const Task& task) {
    const std::vector<Instruction>& code = task.nest.code;
    const Instruction& result = code[std::ranges::find(code, Opcode::store, &Instruction::opcode)->args[0]];
    if (copies(task, result)) return OldRows{result.slot};
    if (result.opcode != Opcode::apply || result.fn != Fn::select || varies_in_row(task.nest, result.args[0]))
      return std::nullopt;
    for (const int side : {1, 2}) {
      const Instruction& load = code[result.args[side]];
      if (copies(task, load)) return OldRows{load.slot, result.args[0], side == 1};
    }
    return std::nullopt;
  }

  int input;
  int condition = -1;  ///< The instruction that chooses, if any does.
  bool when = true;    ///< Its value for an old row.
};

class OperandsPrinter {
 public:
  explicit OperandsPrinter(const Task& bypass) : bypass_(bypass) {
    for (int slot = 0; const std::string_view name : {"query", "key", "value"}) add_operand(name, slot++);
  }

  std::string print(std::string_view settings) const {
    using fmt::arg;
    return fmt::format(R"({members}
struct Operands {{
{settings}{functions}static DEVICE bool is_old({place}) {{
  bool all = true;
{tests}  return all;
}}
static DEVICE bool is_in_place(const Arguments& a) {{ return {in_place}; }}
static DEVICE auto horizon(const Arguments& a, Index head) {{
  return attention::Problem::horizon(attention::wired(a), head);
}}
static DEVICE float bias(const Arguments& a, Index head, Index query, Index key) {{
  return float(*attention::Problem::bias(attention::wired(a), head, query, key));
}}
static DEVICE void store(const Arguments& a, Index head, Index query, int column, float value) {{
  attention::Problem::store(attention::wired(a), head, query, column, value);
}}
}};
)",
                       arg("members", members_), arg("settings", settings), arg("functions", functions_),
                       arg("place", kPlace), arg("tests", tests_), arg("in_place", in_place_));
  }

 private:
  static constexpr std::string_view kPlace = "const Arguments& a, Index batch, Index head, Index row, int column";

  void add_operand(std::string_view name, int slot) {
    const Operand& operand = bypass_.main().inputs[slot];
    const int maker = bypass_.maker_of(static_cast<int>(bypass_.members.size()) - 1, slot);
    const std::int64_t wire = bypass_.wiring.back()[slot];
    NestBuilder copy(operand.shape);
    copy.store(0, copy.axes(), copy.load(0, DType::f32, copy.axes()));
    const Task task =
        maker < 0 ? Task{.nest = copy.finish(), .inputs = {operand}, .outputs = {operand}} : bypass_.members[maker];
    const Ints wires =
        maker < 0 ? Ints{wire, std::ssize(bypass_.inputs) + std::ssize(bypass_.outputs)} : bypass_.wiring[maker];
    add_reader(name, wires, task, maker >= 0);
    if (slot == AttentionProblem::kQuery) return;

    const std::int64_t kept = maker < 0 || bypass_.is_internal(maker) ? -1 : wire - std::ssize(bypass_.inputs);
    add_mover("keep", name, kept < 0 ? "" : print_move("store", fmt::format("out{}", kept), operand));
    const std::optional<OldRows> old = OldRows::of(task);
    if (!old) {
      add_mover("old", name, "");
      tests_ += "  all = false;\n";
      return;
    }
    const Operand& past = task.inputs[old->input];
    const std::string from = fmt::format("in{}", wires[old->input]);
    add_mover("old", name, print_move("load", from, past));
    if (kept >= 0) in_place_ += fmt::format(" && a.{} == a.out{}", from, kept);
    tests_ += fmt::format("  all &= row < {};\n", cuda::print(past.shape[2]));
    if (old->condition < 0) return;
    add_reader(fmt::format("{}_choice", name), wires, giving(task, old->condition), false);
    tests_ +=
        fmt::format("  float {0}s[8];\n  {0}_choice(a, batch, head, row, column, {0}s);\n  all &= {0}s[0] == {1:d};\n",
                    name, old->when);
  }

  /// A statement that hands `chunk` the address of a place in the operand, if there is such a place.
  static std::string print_move(std::string_view verb, std::string_view buffer, const Operand& operand) {
    return fmt::format("  if (i2 < {} && i3 < {}) chunk.{}(a.{} + {});\n", cuda::print(operand.shape[2]),
                       cuda::print(operand.shape[3]), verb, buffer,
                       cuda::print(operand.address(variables_over(operand.shape))));
  }

  void add_mover(std::string_view verb, std::string_view noun, std::string_view statements) {
    functions_ += fmt::format(
        "static DEVICE void {}_{}(const Arguments& a, Index i0, Index i1, Index i2, Index i3, auto&& chunk) {{\n{}}}\n",
        verb, noun, statements);
  }

  /// The task with the value of this instruction as its result.
  static Task giving(Task task, int instruction) {
    std::ranges::find(task.nest.code, Opcode::store, &Instruction::opcode)->args[0] = instruction;
    return task;
  }

  /// A namespace whose Epilogue runs `task` on part of a row. Its batch numbers the heads of all batches.
  void add_formula(std::string_view name, const Ints& wires, const Task& task) {
    const Shape& shape = task.outputs[0].shape;
    const MatrixView view{shape[0] * shape[1], shape[2], shape[3],
                          [&](const Expr& head, const Expr& row, const Expr& column) {
                            const Coords outer = unflatten(head, {shape[0], shape[1]});
                            return Coords{outer[0], outer[1], row, column};
                          }};
    members_ += print_member(name, bypass_, wires, task, print_arguments(task) + print_epilogue(task, view, kRun));
  }

  /// With `rounds`, its values are as they would be after being stored.
  void add_reader(std::string_view name, const Ints& wires, const Task& task, bool rounds) {
    add_formula(fmt::format("{}_reader", name), wires, without_store(task));
    functions_ += fmt::format(R"(static DEVICE void {0}({1}, float* to) {{
  using Reader = {0}_reader::Epilogue;
  const auto own = {0}_reader::wired(a);
  head += batch * {2};
  Reader::finish(own, head, row, column, Reader::load(own, head, row, column), Reader::constants(own, column), Reader::row(own, head, row), to, false);
  {3}
}}
)",
                              name, kPlace, task.outputs[0].shape[1].offset(),
                              rounds ? "EACH_LANE(8) to[lane] = float(attention::Problem::Element(to[lane]));" : "");
  }

  const Task& bypass_;
  std::string members_, functions_, tests_, in_place_ = "true";
};

}  // namespace

bool has_whole_chunks(const Operand& operand) {
  const auto is_aligned = [](const Expr& elements) { return elements % kRun == 0; };
  return operand.strides[3] == 1 && is_aligned(operand.offset) &&
         std::ranges::all_of(std::span(operand.strides).first(3), is_aligned);
}

std::string print_operands(const Task& bypass, std::string_view settings) {
  return OperandsPrinter(bypass).print(settings);
}

}  // namespace ingot::cuda
