#include "cuda/emit/reader.h"

#include <fmt/format.h>

#include "cuda/emit/body.h"

namespace ingot::cuda {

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
  return fmt::format(R"(struct {} {{
  static constexpr int kCopyBytes = {};
  static DEVICE auto start(const Arguments& a, Index i0, Index i1, Index i2) {{ return a.in{} + ({}); }}
  static DEVICE int count(const Arguments& a, Index i0, Index i1, Index i2) {{ return ({}) ? int({}) : 0; }}
  static DEVICE Index step(const Arguments& a) {{ return {}; }}
}};
)",
                     name, copy_bytes(task, run), run.input, print(broadcast_address(operand, run.at)), guard,
                     print(count), print(operand.strides[run.axis]));
}

}  // namespace ingot::cuda
