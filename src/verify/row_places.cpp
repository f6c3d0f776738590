#include "verify/row_places.h"

#include <algorithm>
#include <utility>

namespace ingot::independence {
namespace {

/// Splits the nest's batch axis into outer, row and inner variables. The row's extent is the batch, so an Expr that is
/// free of the batch is also free of the row: it is the same as in a run of one row.
class NestProof {
 public:
  NestProof(const Nest& nest, const Rows& rows, const Expr& batch)
      : nest_(nest), batch_(batch), row_(Expr::variable(-1, batch)), has_rows_(!rows.is_shared()) {
    if (!has_rows_) return;
    const auto digit = [](int id, const Expr& extent) { return extent == 1 ? 0 : Expr::variable(id, extent); };
    axis_ = {nest.axes[rows.axis]};
    digits_ = {(digit(-2, rows.outer) * batch + row_) * rows.inner + digit(-3, rows.inner)};
  }

  bool holds(std::span<const Proved> inputs, std::span<const Rows> results) const {
    const auto has_fixed_axes = [&](const Stage& stage) { return all_as_alone(stage.axes); };
    if (!std::ranges::all_of(nest_.stages, has_fixed_axes)) return false;
    std::vector<bool> as_alone;
    for (const Instruction& instruction : nest_.code) {
      as_alone.push_back(std::ranges::all_of(instruction.args, [&](int arg) { return as_alone[arg]; }) &&
                         is_as_alone(instruction.guard) && has_own_places(instruction, inputs, results));
      const bool has_effect = instruction.opcode == Opcode::store || instruction.opcode == Opcode::as_index;
      if (has_effect && !as_alone.back()) return false;
    }
    return true;
  }

 private:
  bool is_as_alone(const Expr& expr) const { return !expr.substitute(axis_, digits_).uses(batch_); }
  bool all_as_alone(const Coords& exprs) const {
    return std::ranges::all_of(exprs, [&](const Expr& expr) { return is_as_alone(expr); });
  }

  bool has_own_places(const Instruction& instruction, std::span<const Proved> inputs,
                      std::span<const Rows> results) const {
    switch (instruction.opcode) {
      case Opcode::constant:
      case Opcode::index:
      case Opcode::apply:
      case Opcode::narrow:
      case Opcode::as_index:
      case Opcode::reduce:
        return all_as_alone(instruction.at);
      case Opcode::load: {
        const Proved& input = inputs[instruction.slot];
        return input && stays_in_row(instruction.at, *input);
      }
      case Opcode::reload:
      case Opcode::store:
        return results[instruction.slot].is_shared() != has_rows_ &&
               stays_in_row(instruction.at, results[instruction.slot]);
      default:
        return false;
    }
  }

  /// Whether `at` is the element of this row that a run of one row would reach.
  bool stays_in_row(Coords at, const Rows& rows) const {
    if (rows.is_shared()) return all_as_alone(at);
    const Expr place = std::exchange(at[rows.axis], 0).substitute(axis_, digits_);
    const Expr alone = place.substitute(Coords{row_, batch_}, Coords{0, 1});
    const Expr outer = rows.outer == 1 ? 0 : alone / rows.inner;
    return all_as_alone(at) && place == alone + (outer * (batch_ - 1) + row_) * rows.inner;
  }

  const Nest& nest_;
  Expr batch_, row_;
  bool has_rows_;
  Coords axis_, digits_;
};

}  // namespace

std::optional<Expr> exact_quotient(const Expr& a, const Expr& b) {
  const Expr quotient = a == b ? 1 : a / b;
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

Proved rows_in(const Shape& shape, const Expr& batch, const Expr& outer) {
  const auto grows = [&](const Expr& extent) { return extent.uses(batch); };
  const auto axis = std::ranges::find_if(shape, grows);
  if (axis == shape.end()) return Rows{};
  const Expr alone = axis->substitute(Coords{batch}, Coords{1});
  const std::optional<Expr> inner = exact_quotient(alone, outer);
  if (!inner || *axis != alone * batch || std::any_of(axis + 1, shape.end(), grows)) return std::nullopt;
  return Rows{static_cast<int>(axis - shape.begin()), outer, *inner};
}

std::optional<std::vector<Rows>> rows_after(const Nest& nest, std::span<const Proved> inputs,
                                            std::span<const Type> results, const Expr& batch) {
  // An extent does not say in which order it was merged, so each order that an input has is tried.
  Shape outers{1};
  for (const Proved& input : inputs) {
    if (input && input->outer != outers.back()) outers.push_back(input->outer);
  }
  for (const Expr& outer : outers) {
    std::vector<Rows> stored;
    for (const Type& result : results) {
      if (const Proved rows = rows_in(result.shape, batch, outer)) stored.push_back(*rows);
    }
    const Proved own = rows_in(extents_of(nest.axes), batch, outer);
    if (own && stored.size() == results.size() && NestProof(nest, *own, batch).holds(inputs, stored)) return stored;
  }
  return std::nullopt;
}

}  // namespace ingot::independence
