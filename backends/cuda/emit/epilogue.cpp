#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cuda/emit/body.h"
#include "cuda/emit/lanes.h"
#include "ir/kept_result.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kEpilogue = R"(
struct {name} {{
  static constexpr int kWidth = {width};
  struct Loaded {{
{members}  }};
  static DEVICE Loaded load(const Arguments& a, Index i0, Index i1, Index column) {{
    const Index i2 = expr::divide(column, Index(kWidth));
    Loaded loaded{{}};
    if (i2 < {whole_groups}) {{
{loads}    }}
    return loaded;
  }}
  struct Constants {{
{constant_members}  }};
  static DEVICE Constants constants(const Arguments& a, Index column) {{
    const Index i2 = expr::divide(column, Index(kWidth));
    Constants constants{{}};
    if (i2 < {whole_groups}) {{
{constant_loads}    }}
    return constants;
  }}
  struct Row {{
{row_members}  }};
  static DEVICE Row row(const Arguments& a, Index i0, Index i1) {{
    Row row{{}};
{row_code}    return row;
  }}
  static DEVICE void store(const Arguments& a, Index i0, Index i1, Index column, const Loaded& loaded, const float* sums,
                           bool wanted = true) {{
    float copies[kWidth];
    EACH_LANE(kWidth) copies[lane] = sums[lane];
    finish(a, i0, i1, column, loaded, constants(a, column), row(a, i0, i1), copies, wanted);
  }}
  static DEVICE void finish(const Arguments& a, Index i0, Index i1, Index column, const Loaded& loaded,
                            const Constants& constants, const Row& row, float* sums, bool wanted) {{
    const Index i2 = expr::divide(column, Index(kWidth));
    if (i2 < {whole_groups}) {{
{whole}    }} else if (column < {columns}) {{
{ragged}    }}
  }}
  static DEVICE void prefetch(const Arguments& a, Index column) {{
    const Index i0 = 0, i1 = 0, i2 = expr::divide(column, Index(kWidth));
    if (i2 < {whole_groups}) {{
{prefetches}    }}
  }}
}};
)";

Expr variable(int id, const Expr& extent) { return extent == 1 ? 0 : Expr::variable(id, extent); }

class EpiloguePrinter {
 public:
  EpiloguePrinter(const Task& task, const MatrixView& view, int width)
      : task_(task), code_(task.nest.code), view_(view), width_(width) {}

  std::string print(std::string_view name) && {
    if (whole_groups_ != 0) print_whole_groups();
    if (view_.columns % width_ != 0) print_ragged_group();
    return fmt::format(kEpilogue, fmt::arg("name", name), fmt::arg("width", width_), fmt::arg("members", members_),
                       fmt::arg("loads", loads_), fmt::arg("whole_groups", cuda::print(whole_groups_)),
                       fmt::arg("columns", cuda::print(view_.columns)), fmt::arg("constant_members", constant_members_),
                       fmt::arg("constant_loads", constant_loads_), fmt::arg("row_members", row_members_),
                       fmt::arg("row_code", row_code_), fmt::arg("whole", whole_), fmt::arg("ragged", ragged_),
                       fmt::arg("prefetches", prefetches_));
  }

 private:
  int size() const { return static_cast<int>(code_.size()); }

  void print_whole_groups() {
    LanePrinter printer(task_, width_);
    const Expr group = Expr::variable(2, whole_groups_);
    printer.place(task_.nest.axes, view_.at(batch_, row_, width_ * group + printer.lane()));
    for (int index = 0; index < size(); ++index) hoist_load(printer, index);

    const std::vector<bool> by_row = same_along_rows(printer, group);
    for (int index = 0; index < size(); ++index) {
      const Instruction& instruction = code_[index];
      if (instruction.opcode == Opcode::store) whole_ += printer.print_copy("sums", index);
      if (instruction.opcode == Opcode::store && instruction.guard == 0) continue;
      const std::string line = printer.print(index, "wanted");
      const auto needs_it = [&](const Instruction& user) {
        return !by_row[&user - code_.data()] && std::ranges::count(user.args, index) > 0;
      };
      if (by_row[index]) row_code_ += line;
      if (!by_row[index] || instruction.opcode == Opcode::constant) {
        whole_ += line;
      } else if (std::ranges::any_of(code_, needs_it)) {
        row_members_ += fmt::format("    float v{};\n", index);
        row_code_ += fmt::format("  row.v{0} = v{0};\n", index);
        whole_ += fmt::format("  const float v{0} = row.v{0};\n", index);
      }
    }
  }

  void hoist_load(LanePrinter& printer, int index) {
    const std::optional<std::string> load = printer.vector_load(index);
    if (!load) return;
    const bool is_by_column = task_.inputs[code_[index].slot].constant && !printer.depends_on(index, batch_) &&
                              !printer.depends_on(index, row_);
    const std::string name = fmt::format("{}.r{}", is_by_column ? "constants" : "loaded", index);
    (is_by_column ? constant_members_ : members_) += fmt::format("    {} r{};\n", printer.vector_type(index), index);
    (is_by_column ? constant_loads_ : loads_) += fmt::format("  {} = {};\n", name, *load);
    printer.provide(index, name);
    if (is_by_column && code_[index].guard == 1)
      prefetches_ += fmt::format("  ::prefetch({});\n", printer.first_element(index));
  }

  /// By instruction: whether it is a float that is the same for every column.
  std::vector<bool> same_along_rows(const LanePrinter& printer, const Expr& group) const {
    std::vector<bool> same(size());
    if (std::ranges::count(code_, Opcode::as_index, &Instruction::opcode) > 0) return same;
    for (int index = 0; index < size(); ++index) {
      const Instruction& instruction = code_[index];
      if (instruction.dtype != DType::f32) continue;
      if (instruction.opcode == Opcode::load) {
        same[index] = !printer.depends_on(index, group) && !printer.depends_on(index, printer.lane());
      } else if (instruction.opcode == Opcode::constant || instruction.opcode == Opcode::apply) {
        same[index] = std::ranges::all_of(instruction.args, [&](int arg) { return same[arg]; });
      }
    }
    return same;
  }

  void print_ragged_group() {
    LanePrinter printer(task_, width_);
    const Expr column = width_ * whole_groups_ + printer.lane();
    printer.place(task_.nest.axes, view_.at(batch_, row_, column));
    printer.limit(less(column, view_.columns));
    for (int index = 0; index < size(); ++index) ragged_ += printer.print(index, "wanted");
  }

  const Task& task_;
  const std::vector<Instruction>& code_;
  const MatrixView& view_;
  int width_;
  Expr batch_ = variable(0, view_.batches), row_ = variable(1, view_.rows), whole_groups_ = view_.columns / width_;
  std::string members_, loads_, constant_members_, constant_loads_, row_members_, row_code_, prefetches_, whole_,
      ragged_;
};

}  // namespace

std::string print_epilogue(const Task& task, const MatrixView& view, int width, std::string_view name) {
  return EpiloguePrinter(task, view, width).print(name);
}

Task without_store(Task task) {
  for (Instruction& instruction : task.nest.code) {
    if (instruction.opcode == Opcode::store) instruction.guard = 0;
  }
  return task;
}

Task part_of(const Task& pair, int part) {
  Task task = pair.parts[part];
  for (Instruction& instruction : task.nest.code) {
    if (part == 0 && instruction.opcode == Opcode::store) instruction.slot = 1;
    if (part == 1 && instruction.opcode == Opcode::load)
      instruction.slot += static_cast<int>(pair.parts[0].inputs.size()) - 1;
  }
  task.inputs = pair.inputs;
  task.outputs = pair.outputs;
  if (part == 1) return task;
  task.outputs = {pair.outputs[0], pair.parts[0].outputs[0]};
  if (!pair.keeps_first_result()) return without_store(std::move(task));
  Instruction& store = *std::ranges::find(task.nest.code, Opcode::store, &Instruction::opcode);
  for (int axis = 0; const std::int64_t step : kept_steps(pair))
    store.guard = both(store.guard, equal(store.at[axis++] % step, 0));
  return task;
}

}  // namespace ingot::cuda
