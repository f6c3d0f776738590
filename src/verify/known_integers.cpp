#include "verify/known_integers.h"

#include <algorithm>
#include <map>

#include "ir/scalar.h"

namespace ingot::independence {
namespace {

/// Exprs do not wrap, so narrower types and large numbers are left unknown.
bool is_exact(DType dtype) { return dtype == DType::i64 || dtype == DType::boolean; }
bool is_small(std::int64_t number) { return INT32_MIN < number && number < INT32_MAX; }

Expr with_variables(const Expr& expr, const std::map<int, Expr>& values) {
  return expr.substitute([&](const Atom& leaf) {
    return leaf.kind == Atom::Kind::variable && values.contains(leaf.id) ? Formula(values.at(leaf.id)) : std::nullopt;
  });
}

Formula known_value(const Instruction& instruction) {
  return instruction.opcode == Opcode::index ? Formula(instruction.at[0]) : std::nullopt;
}

Formula loaded(const Instruction& load, const Formula& tensor) {
  if (!tensor) return std::nullopt;
  std::map<int, Expr> places;
  for (int axis = 0; axis < std::ssize(load.at); ++axis) places[axis] = load.at[axis];
  return load.guard * with_variables(*tensor, places);
}

Formula applied(const Instruction& instruction, const Nest& nest) {
  std::vector<Expr> args;
  for (const int arg : instruction.args) {
    const Formula value = known_value(nest.code[arg]);
    if (!value) return std::nullopt;
    args.push_back(*value);
  }
  return apply(instruction.fn, nest.code[instruction.args.back()].dtype, instruction.dtype, args);
}

Formula worked_out(const Instruction& instruction, const Nest& nest, std::span<const Formula> inputs) {
  if (!is_exact(instruction.dtype)) return std::nullopt;
  if (instruction.opcode == Opcode::constant && is_small(instruction.bits)) return instruction.bits;
  if (instruction.opcode == Opcode::load) return loaded(instruction, inputs[instruction.slot]);
  return instruction.opcode == Opcode::apply ? applied(instruction, nest) : std::nullopt;
}

}  // namespace

Formula formula_of(const Tensor& constant) {
  if (!is_exact(constant.dtype()) || constant.count() == 0) return std::nullopt;
  const auto element = [&](std::int64_t i) { return load_number(constant.data(), constant.dtype(), i).integer; };
  const std::int64_t first = element(0), second = element(std::min<std::int64_t>(constant.count() - 1, 1));
  for (std::int64_t i = 0; i < constant.count(); ++i) {
    if (!is_small(element(i)) || (i > 1 && element(i) - element(i - 1) != second - first)) return std::nullopt;
  }
  Expr place = 0;
  int axis = 0;
  for (const std::int64_t extent : constant.shape()) place = place * extent + Expr::variable(axis++, extent);
  return first + place * (second - first);
}

Nest with_known_integers(Nest nest, std::span<const Formula> inputs) {
  std::map<int, Expr> indices;
  for (Instruction& instruction : nest.code) {
    instruction.guard = with_variables(instruction.guard, indices);
    Formula value;
    if (instruction.opcode == Opcode::as_index) {
      const int variable = instruction.at[0].atom()->id;
      indices.erase(variable);
      // Without its guard, an index that is out of range is clamped and the run goes on.
      if (instruction.guard == 1) value = known_value(nest.code[instruction.args[0]]);
      if (value) indices[variable] = *value;
    } else {
      for (Expr& place : instruction.at) place = with_variables(place, indices);
      value = worked_out(instruction, nest, inputs);
    }
    if (value) instruction = {.opcode = Opcode::index, .dtype = instruction.dtype, .at = {*value}};
  }
  return nest;
}

Formula formula_of(const Nest& nest, const Type& result) {
  const auto is_store = [](const Instruction& each) { return each.opcode == Opcode::store; };
  if (!is_exact(result.dtype) || nest.stages.size() != 1 || !nest.stages[0].axes.empty() ||
      extents_of(nest.axes) != result.shape || std::ranges::count_if(nest.code, is_store) != 1) {
    return std::nullopt;
  }
  const Instruction& store = *std::ranges::find_if(nest.code, is_store);
  const auto is_own = [](const Expr& place, const Expr& axis) { return place == axis || axis.atom()->a == 1; };
  const Instruction& stored = nest.code[store.args[0]];
  const Formula value = known_value(stored);
  if (!value || stored.dtype != result.dtype || store.guard != 1 || !std::ranges::equal(store.at, nest.axes, is_own)) {
    return std::nullopt;
  }
  bool uses_data = false;
  value->for_each_leaf(
      [&](const Atom& leaf) { uses_data |= leaf.kind == Atom::Kind::variable && leaf.id >= kFirstDataVariable; });
  return uses_data ? std::nullopt : value;
}

}  // namespace ingot::independence
