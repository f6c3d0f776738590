#include <fmt/format.h>

#include "cuda/emit/body.h"
#include "cuda/emit/lanes.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kEpilogue = R"(
struct Epilogue {{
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
  static DEVICE void store(const Arguments& a, Index i0, Index i1, Index column, const Loaded& loaded, const float* sums,
                           bool wanted = true) {{
    store(a, i0, i1, column, loaded, constants(a, column), sums, wanted);
  }}
  static DEVICE void store(const Arguments& a, Index i0, Index i1, Index column, const Loaded& loaded,
                           const Constants& constants, const float* sums, bool wanted) {{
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

}  // namespace

std::string print_epilogue(const Task& task, const MatrixView& view, int width) {
  const int size = static_cast<int>(task.nest.code.size());
  const auto variable = [](int id, const Expr& extent) { return extent == 1 ? 0 : Expr::variable(id, extent); };
  const auto place = [&](LanePrinter& printer, const Expr& column) {
    printer.place(task.nest.axes, view.at(variable(0, view.batches), variable(1, view.rows), column));
  };
  const auto print_all = [&](LanePrinter& printer) {
    std::string code;
    for (int index = 0; index < size; ++index) code += printer.print(index, "wanted");
    return code;
  };

  const Expr whole_groups = view.columns / width;
  std::string members, loads, constant_members, constant_loads, prefetches, whole, ragged;
  if (whole_groups != 0) {
    LanePrinter printer(task, width);
    place(printer, width * Expr::variable(2, whole_groups) + printer.lane());
    for (int index = 0; index < size; ++index) {
      const std::optional<std::string> load = printer.vector_load(index);
      if (!load) continue;
      const bool is_by_column = task.inputs[task.nest.code[index].slot].constant &&
                                !printer.depends_on(index, variable(0, view.batches)) &&
                                !printer.depends_on(index, variable(1, view.rows));
      const std::string name = fmt::format("{}.r{}", is_by_column ? "constants" : "loaded", index);
      (is_by_column ? constant_members : members) += fmt::format("    {} r{};\n", printer.vector_type(index), index);
      (is_by_column ? constant_loads : loads) += fmt::format("  {} = {};\n", name, *load);
      printer.provide(index, name);
      if (is_by_column && task.nest.code[index].guard == 1) {
        prefetches += fmt::format("  ::prefetch({});\n", printer.first_element(index));
      }
    }
    whole = print_all(printer);
  }
  if (view.columns % width != 0) {
    LanePrinter printer(task, width);
    const Expr column = width * whole_groups + printer.lane();
    place(printer, column);
    printer.limit(less(column, view.columns));
    ragged = print_all(printer);
  }
  return fmt::format(kEpilogue, fmt::arg("width", width), fmt::arg("members", members), fmt::arg("loads", loads),
                     fmt::arg("whole_groups", print(whole_groups)), fmt::arg("columns", print(view.columns)),
                     fmt::arg("constant_members", constant_members), fmt::arg("constant_loads", constant_loads), fmt::arg("whole", whole), fmt::arg("ragged", ragged), fmt::arg("prefetches", prefetches));
}

}  // namespace ingot::cuda
