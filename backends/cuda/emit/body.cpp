#include "cuda/emit/body.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "cuda/emit/lanes.h"

namespace ingot::cuda {
namespace {

constexpr double kIntLimit = 0x1p31 - 0x1p20;  // Leaves room for the padding of a last block or tile.

std::string print_integer(std::int64_t value) {
  if (value == INT64_MIN) return "i64(1ull << 63)";
  return fmt::format("{}", value);
}

std::string print_atom(const Atom& atom, const VariableNames& names) {
  const auto call = [&](std::string_view function) {
    return fmt::format("{}(Index({}), Index({}))", function, print(atom.a, names), print(atom.b, names));
  };
  const bool is_plain = atom.a.range().min >= 0 && atom.b.range().min >= 1;
  switch (atom.kind) {
    case Atom::Kind::symbol:
      return fmt::format("Index(a.s{})", atom.id);
    case Atom::Kind::variable:
      return names.contains(atom.id) ? names.at(atom.id) : fmt::format("i{}", atom.id);
    case Atom::Kind::divide:
      return call(is_plain ? "expr::divide" : "expr::floor_divide");
    case Atom::Kind::modulo:
      return call(is_plain ? "expr::modulo" : "expr::floor_modulo");
    case Atom::Kind::min:
      return call("min");
    case Atom::Kind::max:
      return call("max");
    case Atom::Kind::nonnegative:
      return fmt::format("({} >= 0)", print(atom.a, names));
    case Atom::Kind::zero:
      return fmt::format("({} == 0)", print(atom.a, names));
  }
  return {};
}

/// A bound on the size of every partial result in evaluating `expr`.
double largest_partial(const Expr& expr) {
  double sum = std::abs(static_cast<double>(expr.offset())), inner = 0;
  for (const Term& term : expr.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const auto& atom : term.factors) {
      product *= std::max({1.0, -static_cast<double>(atom->range.min), static_cast<double>(atom->range.max)});
      inner = std::max({inner, largest_partial(atom->a), largest_partial(atom->b)});
    }
    sum += product;
  }
  return std::max(sum, inner);
}

bool fits_int(const Task& task) {
  if (task.is_pair()) return std::ranges::all_of(task.parts, fits_int);
  if (task.is_bypass()) return std::ranges::all_of(task.members, fits_int);
  double largest = largest_partial(product(extents_of(task.nest.axes)));
  const auto consider = [&](const Expr& expr) { largest = std::max(largest, largest_partial(expr)); };
  for (const auto* operands : {&task.inputs, &task.outputs}) {
    for (const Operand& operand : *operands) {
      double reach = largest_partial(operand.offset);
      for (std::size_t axis = 0; axis < operand.shape.size(); ++axis) {
        reach += largest_partial(operand.shape[axis] - 1) * largest_partial(operand.strides[axis]);
      }
      largest = std::max(largest, reach);
    }
  }
  if (task.algorithm) largest *= 2;  // They step past the end by as much as a whole part.
  for (const Stage& stage : task.nest.stages) consider(product(extents_of(stage.axes)));
  for (const Instruction& instruction : task.nest.code) {
    consider(instruction.guard);
    std::ranges::for_each(instruction.at, consider);
  }
  return largest < kIntLimit;
}

}  // namespace

std::string_view storage_type(DType dtype) {
  static const std::map<DType, std::string_view> names{{DType::boolean, "bool"},
                                                       {DType::i2, "SmallInt<2, true>"},
                                                       {DType::i4, "SmallInt<4, true>"},
                                                       {DType::i8, "signed char"},
                                                       {DType::i16, "short"},
                                                       {DType::i32, "int"},
                                                       {DType::i64, "i64"},
                                                       {DType::u2, "SmallInt<2, false>"},
                                                       {DType::u4, "SmallInt<4, false>"},
                                                       {DType::u8, "u8"},
                                                       {DType::u16, "u16"},
                                                       {DType::u32, "u32"},
                                                       {DType::u64, "u64"},
                                                       {DType::f4e2m1, "Float4E2M1"},
                                                       {DType::f8e4m3, "Float8E4M3"},
                                                       {DType::f8e4m3fnuz, "Float8E4M3Fnuz"},
                                                       {DType::f8e5m2, "Float8E5M2"},
                                                       {DType::f8e5m2fnuz, "Float8E5M2Fnuz"},
                                                       {DType::f8e8m0, "Float8E8M0"},
                                                       {DType::f16, "Half"},
                                                       {DType::bf16, "BFloat16"},
                                                       {DType::f32, "float"},
                                                       {DType::f64, "double"}};
  return names.at(dtype);
}

std::string print(const Expr& expr, const VariableNames& names) {
  std::vector<std::string> parts;
  for (const Term& term : expr.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1) factors.push_back(print_integer(term.coefficient));
    for (const auto& atom : term.factors) factors.push_back(print_atom(*atom, names));
    parts.push_back(fmt::format("{}", fmt::join(factors, " * ")));
  }
  if (expr.offset() != 0 || parts.empty()) parts.push_back(print_integer(expr.offset()));
  return expr.constant() >= 0 || expr.atom() != nullptr ? parts[0] : fmt::format("({})", fmt::join(parts, " + "));
}

std::string print(const Expr& expr) { return print(expr, {}); }

std::string print_spare_count(const Task& task) {
  return fmt::format("(a.in{} + {})", task.inputs.size() - 1, print(task.inputs.back().offset));
}

std::string print_spare_rows(const Task& task, const MatrixView& view) {
  const Task& product = task.main();
  const Expr row = Expr::variable(0, view.rows);
  const bool are_last = product.has_spare_rows() && view.batches == 1 && count_of_rows(product) == view.rows &&
                        row_at(product, view.at(0, row, 0)) == row;
  return fmt::format(
      "static constexpr bool kHasSpareRows = {};\n"
      "static DEVICE const i64* spare_rows(const Arguments& a) {{ return {}; }}\n",
      are_last, are_last ? print_spare_count(product) : "nullptr");
}

std::string print_arguments(const Task& task) {
  std::string text = fmt::format(
      "#include \"scalar.cuh\"\n#include \"vector.cuh\"\n\n"
      "using Index = {};\nstruct Arguments {{\n",
      fits_int(task) ? "int" : "i64");
  for (std::size_t slot = 0; slot < task.inputs.size(); ++slot) {
    text += fmt::format("  const {}* in{};\n", storage_type(task.inputs[slot].dtype), slot);
  }
  for (std::size_t slot = 0; slot < task.outputs.size(); ++slot) {
    text += fmt::format("  {}* out{};\n", storage_type(task.outputs[slot].dtype), slot);
  }
  text += "  void* workspace;\n  longlong2* fault;\n";
  for (const Expr& symbol : symbols_of(task)) text += fmt::format("  i64 s{};\n", symbol.atom()->id);
  return text + "};\n";
}

}  // namespace ingot::cuda
