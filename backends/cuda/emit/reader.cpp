#include "cuda/emit/reader.h"

#include <fmt/format.h>

#include "cuda/emit/body.h"

namespace ingot::cuda {
namespace {

/// The distance between a Run's rows, if it is the same everywhere.
std::optional<Expr> row_step_of(const Expr& address) {
  Expr row;
  const auto at_row = [&](int value) {
    return address.replace_atoms([&](const Expr& atom) -> std::optional<Expr> {
      if (atom.atom()->kind != Atom::Kind::variable || atom.atom()->id != 1) return std::nullopt;
      row = atom;
      return value;
    });
  };
  const Expr first = at_row(0), step = at_row(1) - first;
  bool varies = false;
  step.for_each_leaf([&](const Atom& leaf) { varies |= leaf.kind == Atom::Kind::variable; });
  return !varies && address == first + row * step ? std::optional(step) : std::nullopt;
}

}  // namespace

std::int64_t chunk_width(const Task& task) { return static_cast<std::int64_t>(16 / size_of(task.operand_type)); }

Expr padded_variable(int id, const Expr& extent, std::int64_t step) {
  return Expr::variable(id, ceil_div(extent, step) * step);
}

Expr broadcast_address(const Operand& operand, Coords at) {
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    if (operand.shape[axis] == 1) at[axis] = 0;
  }
  return operand.address(at);
}

bool is_vector(const Operand& operand, const Coords& at, int axis, std::int64_t count) {
  return count == 1 || (operand.strides[axis] == 1 && broadcast_address(operand, at) % count == 0);
}

int copy_bytes(const Task& task, const Run& run) {
  const Operand& operand = task.inputs[run.input];
  if (weight_type(operand.dtype) != weight_type(task.operand_type)) return 0;
  for (const int bytes : {16, 8, 4}) {
    if (is_vector(operand, run.at, run.axis, bytes / static_cast<int>(size_of(operand.dtype)))) return bytes;
  }
  return 0;
}

std::string print_reader(std::string_view name, const Task& task, const Run& run) {
  const Operand& operand = task.inputs[run.input];
  const std::int64_t width = chunk_width(task);
  const Expr count = run.remaining % width == 0 ? width : min(run.remaining, width);
  std::string guard = "true";
  for (const auto& [index, extent] : run.bounds) {
    if (provably(within(index, extent))) continue;
    guard += fmt::format(" & is_within(Index({}), Index({}))", print(index), print(extent));
  }
  const Expr address = broadcast_address(operand, run.at);
  const std::optional<Expr> row_step = row_step_of(address);
  using fmt::arg;
  return fmt::format(R"(struct {name} {{
  static constexpr int kCopyBytes = {bytes};
  static constexpr bool kIsAllOrNothing = {is_whole}, kRowsAreEven = {is_even};
  static DEVICE auto start(const Arguments& a, Index i0, Index i1, Index i2) {{ return a.in{input} + ({address}); }}
  static DEVICE int count(const Arguments& a, Index i0, Index i1, Index i2) {{ return ({guard}) ? int({count}) : 0; }}
  static DEVICE Index step(const Arguments& a) {{ return {step}; }}
  static DEVICE Index row_step(const Arguments& a) {{ return {row_step}; }}
}};
)",
                     arg("name", name), arg("bytes", copy_bytes(task, run)), arg("is_whole", count == width),
                     arg("is_even", row_step.has_value()), arg("input", run.input), arg("address", print(address)),
                     arg("guard", guard), arg("count", print(count)), arg("step", print(operand.strides[run.axis])),
                     arg("row_step", print(row_step.value_or(0))));
}

}  // namespace ingot::cuda
