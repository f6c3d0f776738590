#include "cpu/nest/flatten.h"

#include <algorithm>

namespace ingot::cpu {
namespace {

/// Rewrites one list of axes, and the instructions that can see them.
class AxisRewriter {
 public:
  AxisRewriter(std::vector<Expr>& axes, std::span<Instruction> code, int& next_id) : axes_(axes), next_id_(next_id) {
    for (Instruction& instruction : code) {
      for (Expr& at : instruction.at) exprs_.push_back(&at);
      exprs_.push_back(&instruction.guard);
    }
    std::erase_if(exprs_, [](const Expr* expr) { return expr->constant().has_value(); });
  }

  void drop_units() {
    for (const Expr& axis : axes_) {
      if (extent_of(axis) == 1) replace(axis, 0);
    }
    std::erase_if(axes_, [](const Expr& axis) { return extent_of(axis) == 1; });
  }

  /// With i = c*outer + inner, both i/c and i%c become plain variables.
  bool split_one() {
    for (auto axis = axes_.begin(); axis != axes_.end(); ++axis) {
      for (const Expr* expr : exprs_) {
        const std::int64_t factor = divisor_of(*expr, *axis);
        if (factor == 0) continue;
        const Expr outer = fresh(extent_of(*axis) / factor), inner = fresh(factor);
        replace(*axis, outer * factor + inner);
        *axis = inner;
        axes_.insert(axis, outer);
        return true;
      }
    }
    return false;
  }

  bool merge_one() {
    for (std::size_t outer = 0; outer < axes_.size(); ++outer) {
      for (std::size_t inner = 0; inner < axes_.size(); ++inner) {
        const auto runs_on = [&](const Expr* expr) { return is_run(*expr, axes_[outer], axes_[inner]); };
        if (outer == inner || !std::ranges::all_of(exprs_, runs_on)) continue;
        const Expr merged = fresh(extent_of(axes_[outer]) * extent_of(axes_[inner]));
        const Expr from[] = {axes_[outer], axes_[inner]}, to[] = {0, merged};
        for (Expr* expr : exprs_) *expr = expr->substitute(from, to);
        axes_[inner] = merged;
        axes_.erase(axes_.begin() + outer);
        return true;
      }
    }
    return false;
  }

 private:
  Expr fresh(std::int64_t extent) { return Expr::variable(next_id_++, extent); }

  void replace(const Expr& axis, const Expr& value) {
    for (Expr* expr : exprs_) *expr = expr->substitute({&axis, 1}, {&value, 1});
  }

  static bool is_run(const Expr& expr, const Expr& outer, const Expr& inner) {
    const auto outer_stride = stride_of(expr, outer), inner_stride = stride_of(expr, inner);
    return outer_stride && inner_stride && *outer_stride % extent_of(inner) == 0 &&
           *outer_stride / extent_of(inner) == *inner_stride;
  }

  /// A proper factor of the axis's extent by which `expr` divides the axis, or zero.
  static std::int64_t divisor_of(const Expr& expr, const Expr& axis) {
    for (const Term& term : expr.terms()) {
      for (const auto& atom : term.factors) {
        if (const std::int64_t inside = divisor_of(atom->a, axis)) return inside;
        if (atom->kind != Atom::Kind::divide && atom->kind != Atom::Kind::modulo) continue;
        const std::int64_t divisor = atom->b.constant().value_or(0), stride = stride_of(atom->a, axis).value_or(0);
        if (stride <= 0 || divisor % stride != 0) continue;
        const std::int64_t factor = divisor / stride;
        if (factor > 1 && factor < extent_of(axis) && extent_of(axis) % factor == 0) return factor;
      }
    }
    return 0;
  }

  std::vector<Expr>& axes_;
  std::vector<Expr*> exprs_;
  int& next_id_;
};

void simplify_axes(std::vector<Expr>& axes, std::span<Instruction> code, bool ordered, int& next_id) {
  if (axes.empty() || std::ranges::any_of(axes, [](const Expr& axis) { return extent_of(axis) <= 0; })) return;
  AxisRewriter rewriter(axes, code, next_id);
  rewriter.drop_units();
  if (ordered) return;
  while (rewriter.split_one()) {
  }
  while (rewriter.merge_one()) {
  }
}

bool uses_empty_index(const Instruction& access, const Bindings& symbols) {
  bool found = false;
  for (const Expr& at : access.at) {
    at.for_each_leaf([&](const Atom& leaf) {
      found |= leaf.kind == Atom::Kind::variable && leaf.id >= kFirstDataVariable && leaf.a.evaluate(symbols) <= 0;
    });
  }
  return found;
}

}  // namespace

Nest flatten(const Task& task, const Bindings& symbols) {
  Nest nest = task.nest;
  for (Instruction& instruction : nest.code) {
    if (!is_access(instruction)) continue;
    if (uses_empty_index(instruction, symbols)) instruction.guard = 0;
    const Operand& operand = (instruction.opcode == Opcode::load ? task.inputs : task.outputs)[instruction.slot];
    instruction.at = {operand.address(instruction.at)};
  }
  nest = map_exprs(nest, [&](const Expr& expr) { return expr.substitute(symbols); });

  // New axes are numbered after the data variables.
  int next_id = kFirstDataVariable;
  for (const Instruction& instruction : nest.code) {
    if (instruction.opcode == Opcode::as_index) next_id = std::max(next_id, instruction.at[0].atom()->id + 1);
  }
  simplify_axes(nest.axes, nest.code, false, next_id);
  for (Stage& stage : nest.stages) {
    simplify_axes(stage.axes, std::span(nest.code).subspan(stage.begin, stage.end - stage.begin), stage.ordered,
                  next_id);
  }
  return nest;
}

std::optional<std::int64_t> stride_of(const Expr& expr, const Expr& variable) {
  const int id = variable.atom()->id;
  std::int64_t stride = 0;
  for (const Term& term : expr.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind != Atom::Kind::variable) {
        if (stride_of(atom->a, variable) != 0 || stride_of(atom->b, variable) != 0) return std::nullopt;
      } else if (atom->id == id) {
        if (term.factors.size() > 1) return std::nullopt;
        stride = term.coefficient;
      }
    }
  }
  return stride;
}

}  // namespace ingot::cpu
