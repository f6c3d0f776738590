// Proves that an expression is not negative, by replacing one atom after another with its worst case.
#include <algorithm>

#include "ingot/error.h"
#include "sym/polynomial.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;

/// Takes out the positive factor that all the terms share, which leaves the sign as it was.
Expr without_common_factor(const Expr& expr) {
  Term shared = expr.terms()[0];
  for (const Term& term : expr.terms()) shared = Polynomial::common(shared, term);
  std::erase_if(shared.factors, [&](const Factor& factor) { return expr.offset() != 0 || factor->range.min < 0; });
  return shared.coefficient == 1 && shared.factors.empty() ? expr : Polynomial::split(expr, shared).multiple;
}

/// Outer atoms go first, since their bounds are written in inner ones. Quotients wait until their scale can cancel.
std::vector<Factor> elimination_order(const Expr& expr) {
  std::vector<Factor> atoms;
  for (const Term& term : expr.terms()) atoms.insert(atoms.end(), term.factors.begin(), term.factors.end());
  const auto priority = [](const Factor& atom) {
    const bool only_range = atom->kind == Kind::symbol || is_condition(*atom);
    return std::tuple(!only_range, atom->kind != Kind::divide, node_of(*atom).depth, atom->hash);
  };
  std::ranges::sort(atoms, std::greater(), priority);
  atoms.erase(std::ranges::unique(atoms, {}, priority).begin(), atoms.end());
  return atoms;
}

class Prover {
 public:
  bool prove(const Expr& goal) {
    const Interval range = goal.range();
    if (range.min >= 0) return true;
    if (range.max < 0 || !Polynomial::relational(goal) || --steps_left_ < 0) return false;
    const Expr expr = without_common_factor(goal);
    if (expr.range().min >= 0) return true;
    for (const Factor& atom : elimination_order(expr)) {
      const auto [scale, rest] = Polynomial::split(expr, atom);
      const bool rising = prove(scale);
      if (!rising && !prove(-scale)) continue;
      if (const auto verdict = eliminate(*atom, scale, rest, rising)) return *verdict;
    }
    return false;
  }

 private:
  /// Decides scale * atom + rest >= 0, or nothing if the atom has no bound on the side that matters.
  std::optional<bool> eliminate(const Atom& atom, const Expr& scale, const Expr& rest, bool rising) {
    const auto holds_at = [&](const Expr& value) { return prove(Polynomial::add(scale * value, rest)); };
    if (atom.kind == Kind::variable) return holds_at(rising ? 0 : atom.a - 1);
    if (atom.kind == Kind::min || atom.kind == Kind::max) {
      const bool needs_both = rising == (atom.kind == Kind::min);
      return needs_both ? holds_at(atom.a) && holds_at(atom.b) : holds_at(atom.a) || holds_at(atom.b);
    }
    if (atom.kind == Kind::modulo && prove(atom.b)) return holds_at(rising ? 0 : atom.b - 1);
    if (atom.kind == Kind::divide && prove(atom.b)) {
      // Multiplies through by b, using a - b < b * (a / b) <= a.
      const Expr worst = rising ? atom.a - atom.b + 1 : atom.a;
      return prove(Polynomial::add(scale * worst, atom.b * (rest + 1)) - 1);
    }
    const std::int64_t end = rising ? atom.range.min : atom.range.max;
    if (end == kNoMin || end == kNoMax) return std::nullopt;
    return holds_at(end);
  }

  int steps_left_ = 32;
};

}  // namespace

bool proves_nonnegative(const Expr& expr) {
  try {
    return Prover().prove(expr);
  } catch (const Error&) {
    return false;  // A bound overflowed, though the expression itself may not.
  }
}

}  // namespace ingot
