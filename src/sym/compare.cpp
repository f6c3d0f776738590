// Conditions, min and max. A condition is always one product of atoms, so combining many of them stays small.
#include <algorithm>

#include "sym/polynomial.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;

Expr condition_atom(Kind kind, const Expr& argument) {
  return Polynomial::from(AtomNode{{kind, 0, argument, 0, {0, 1}}});
}

/// The condition c, if `expr` is k * c + offset.
std::optional<Expr> lone_condition(const Expr& expr) {
  if (expr.terms().size() != 1) return std::nullopt;
  const std::vector<Factor>& factors = expr.terms()[0].factors;
  if (!std::ranges::all_of(factors, [](const Factor& factor) { return is_condition(*factor); })) return std::nullopt;
  return Polynomial::from({Term{1, factors}});
}

/// a < b as a + 1 <= b. Ranges go first, so that the limits of int64 never meet a subtraction.
Expr ordered(const Expr& a, const Expr& b, bool strict) {
  const Interval x = a.range(), y = b.range();
  if (strict ? x.max < y.min : x.max <= y.min) return 1;
  if (strict ? x.min >= y.max : x.min > y.max) return 0;
  return nonnegative(b - a - (strict ? 1 : 0));
}

bool at_most(const Expr& a, const Expr& b) {
  if (a.range().max <= b.range().min) return true;
  return a.range().min <= b.range().max && proves_nonnegative(b - a);
}

Expr extreme(Kind kind, const Expr& a, const Expr& b) {
  const auto wins = [kind](const Expr& x, const Expr& y) { return kind == Kind::min ? at_most(x, y) : at_most(y, x); };
  const Interval x = a.range(), y = b.range();
  if (x.max <= y.min || y.max <= x.min) return (x.max <= y.min) == (kind == Kind::min) ? a : b;
  if (wins(a, b)) return a;
  if (wins(b, a)) return b;
  // Repeated clamps collapse: an operand of an inner one that always loses is dropped.
  for (const auto& [nested, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Expr bare = Polynomial::with_offset(nested, 0);
    const Atom* inner = bare.atom();
    if (!inner || inner->kind != kind) continue;
    const Expr first = inner->a + nested.offset(), second = inner->b + nested.offset();
    if (wins(other, first)) return extreme(kind, second, other);
    if (wins(other, second)) return extreme(kind, first, other);
  }
  const Interval range = kind == Kind::min ? Interval{std::min(x.min, y.min), std::min(x.max, y.max)}
                                           : Interval{std::max(x.min, y.min), std::max(x.max, y.max)};
  const bool in_order = compare(a, b) < 0;
  return Polynomial::from(AtomNode{{kind, 0, in_order ? a : b, in_order ? b : a, range}});
}

}  // namespace

Expr nonnegative(const Expr& expr) {
  if (expr.range().max < 0) return 0;
  if (proves_nonnegative(expr)) return 1;
  if (proves_nonnegative(-1 - expr)) return 0;
  if (const auto condition = lone_condition(expr)) {
    if (expr.offset() < 0) return *condition;
    const Atom* atom = condition->atom();
    if (atom && atom->kind == Kind::nonnegative) return nonnegative(-1 - atom->a);
    return condition_atom(Kind::nonnegative, -*condition);
  }
  if (const auto digits = split_digits(expr, 0)) return nonnegative(digits->multiple);
  return condition_atom(Kind::nonnegative, expr);
}

Expr is_zero(const Expr& expr) {
  const Interval range = expr.range();
  if (range.min > 0 || range.max < 0) return 0;
  if (proves_nonnegative(expr)) return nonnegative(-expr);
  if (proves_nonnegative(-expr)) return nonnegative(expr);
  Term shared{0, {}};
  for (const Term& term : expr.terms()) shared = Polynomial::common(shared, term);
  if (expr.terms()[0].coefficient < 0) shared.coefficient = -shared.coefficient;
  const auto [reduced, rest] = Polynomial::split(expr, shared);
  return rest == 0 ? condition_atom(Kind::zero, reduced) : 0;
}

Expr min(const Expr& a, const Expr& b) { return extreme(Kind::min, a, b); }
Expr max(const Expr& a, const Expr& b) { return extreme(Kind::max, a, b); }

Expr less(const Expr& a, const Expr& b) { return ordered(a, b, true); }
Expr less_equal(const Expr& a, const Expr& b) { return ordered(a, b, false); }
Expr equal(const Expr& a, const Expr& b) {
  if (a == b) return 1;
  if (a.range().max < b.range().min || b.range().max < a.range().min) return 0;
  return is_zero(a - b);
}
Expr within(const Expr& index, const Expr& extent) { return both(less_equal(0, index), less(index, extent)); }
Expr both(const Expr& a, const Expr& b) { return a * b; }
Expr either(const Expr& a, const Expr& b) { return negate(both(negate(a), negate(b))); }
Expr negate(const Expr& condition) { return nonnegative(-condition); }
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  if (condition.constant()) return condition == 0 ? if_false : if_true;
  return if_false + condition * (if_true - if_false);
}

}  // namespace ingot
