#include "cuda/families/few_queries/operands.h"

#include <fmt/format.h>

#include <algorithm>

#include "cuda/attention/problem.h"
#include "cuda/emit/body.h"
#include "cuda/emit/bypass.h"
#include "ir/nest_builder.h"

namespace ingot::cuda {
namespace {

/// The part of a formula that takes a cache's rows as they were. It costs far less than working out the new ones too.
struct OldRows {
  static std::optional<OldRows> of(const Task& task) {
    const std::vector<Instruction>& code = task.nest.code;
    const Instruction& choice = code[std::ranges::find(code, Opcode::store, &Instruction::opcode)->args[0]];
    if (choice.opcode != Opcode::apply || choice.fn != Fn::select) return std::nullopt;
    for (const int side : {1, 2}) {
      const Instruction& load = code[choice.args[side]];
      if (load.opcode == Opcode::load && is_own_point(task.nest, load.at) &&
          task.inputs[load.slot].dtype == task.outputs[0].dtype)
        return OldRows{choice.args[0], choice.args[side], side == 1};
    }
    return std::nullopt;
  }

  int condition, load;  ///< Instructions.
  bool when;            ///< The value of the condition for an old row.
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
static DEVICE void keep({place}, const float* key, const float* value) {{
{keeping}}}
static DEVICE void prefetch(const Arguments& a, Index i0, Index i1, Index i2, Index i3) {{
{prefetches}}}
static DEVICE float bias(const Arguments& a, Index head, Index query, Index key) {{
  return float(*attention::Problem::bias(attention::wired(a), head, query, key));
}}
static DEVICE void store(const Arguments& a, Index head, Index query, int column, float value) {{
  *attention::Problem::output(attention::wired(a), head, query, column) = attention::Problem::Output(value);
}}
}};
)",
                       arg("members", members_), arg("settings", settings), arg("functions", functions_),
                       arg("place", kPlace), arg("tests", tests_), arg("in_place", in_place_), arg("keeping", keeping_),
                       arg("prefetches", print_prefetches()));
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

    const bool is_kept = maker >= 0 && !bypass_.is_internal(maker);
    const std::optional<OldRows> old = OldRows::of(task);
    if (is_kept) add_writer(name, wire, operand);
    if (is_kept && old) {
      in_place_ += fmt::format(" && a.in{} == a.out{}", wires[task.nest.code[old->load].slot],
                               wire - std::ssize(bypass_.inputs));
    } else if (is_kept) {
      in_place_ += " && false";
    }
    if (old) {
      add_reader(fmt::format("old_{}", name), wires, giving(task, old->load), false);
      add_reader(fmt::format("{}_choice", name), wires, giving(task, old->condition), false);
      tests_ += fmt::format(R"(  float {0}s[8];
  EACH_LANE(8) {0}s[lane] = {1:d};
  {0}_choice(a, batch, head, row, column, {0}s);
  EACH_LANE(8) all &= {0}s[lane] == {1:d};
  all &= row < {2};
)",
                            name, old->when, cuda::print(task.inputs[task.nest.code[old->load].slot].shape[2]));
    } else {
      functions_ += fmt::format("static DEVICE void old_{0}(auto&&... arguments) {{ {0}(arguments...); }}\n", name);
    }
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

  void add_writer(std::string_view name, std::int64_t wire, const Operand& operand) {
    NestBuilder store(operand.shape);
    store.store(0, store.axes(), store.anchor(DType::f32));
    add_formula(fmt::format("{}_writer", name), {wire}, {.nest = store.finish(), .outputs = {operand}});
    keeping_ += fmt::format(
        "  {0}_writer::Epilogue::store({0}_writer::wired(a), batch * {1} + head, row, column, {{}}, {0});\n", name,
        operand.shape[1].offset());
  }

  /// Asks L2 for a place in each input that looks like a cache, which the weights will have pushed out of it.
  std::string print_prefetches() const {
    const Shape& keys = bypass_.main().inputs[AttentionProblem::kKey].shape;
    std::string lines;
    for (std::size_t slot = 0; slot < bypass_.inputs.size(); ++slot) {
      const Operand& input = bypass_.inputs[slot];
      const Shape& shape = input.shape;
      if (shape.size() != 4 || shape[0] != keys[0] || shape[1] != keys[1] || input.strides[3] != 1) continue;
      lines += fmt::format(
          "  if (i2 < {} && i3 < {}) asm volatile(\"prefetch.global.L2 [%0];\" ::\"l\"(a.in{} + {}));\n",
          cuda::print(shape[2]), cuda::print(shape[3]), slot, cuda::print(input.address(variables_over(shape))));
    }
    return lines;
  }

  const Task& bypass_;
  std::string members_, functions_, tests_, keeping_, in_place_ = "true";
};

}  // namespace

std::string print_operands(const Task& bypass, std::string_view settings) {
  return OperandsPrinter(bypass).print(settings);
}

}  // namespace ingot::cuda
