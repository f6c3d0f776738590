#include "sym/formulas.h"

#include "base/fail.h"
#include "sym/interval.h"
#include "sym/polynomial.h"

namespace ingot {

Formula Formulas::add(const Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  const Step step = step_for(expr);
  steps_.push_back(step);
  return known_[expr] = {static_cast<int>(steps_.size()) - 1};
}

void Formulas::define(const Expr& symbol, const Expr& value) {
  const Formula formula = add(value);
  known_[symbol] = formula;
}

Formulas::Step Formulas::step_for(const Expr& expr) {
  using Kind = Step::Kind;
  if (expr.constant()) return {Kind::constant, expr.offset()};
  if (const Atom* atom = expr.atom()) {
    if (atom->kind == Atom::Kind::variable) fail(ErrorCode::internal, "the size {} is a loop's index", expr.text());
    if (atom->kind == Atom::Kind::symbol) return {Kind::symbol, atom->id};
    return {Kind::atom, add(atom->a).index, add(atom->b).index, atom->kind};
  }
  const auto combine = [this](Kind kind, Formula a, Formula b) {
    steps_.push_back({kind, a.index, b.index});
    return Formula{static_cast<int>(steps_.size()) - 1};
  };
  std::optional<Formula> sum;
  for (const Term& term : expr.terms()) {
    Formula value = add(Polynomial::from(term.factors[0]));
    for (const Factor& factor : std::span(term.factors).subspan(1)) {
      value = combine(Kind::product, value, add(Polynomial::from(factor)));
    }
    if (term.coefficient != 1) value = combine(Kind::product, value, add(term.coefficient));
    sum = sum ? combine(Kind::sum, *sum, value) : value;
  }
  return {Kind::sum, sum.value_or(Formula()).index, add(expr.offset()).index};
}

void Formulas::evaluate(const Bindings& symbols, Values& values) const {
  if (values.values_.size() < steps_.size()) values.values_.resize(steps_.size());
  const std::int64_t* const known = values.values_.data();
  for (std::int64_t* next = values.values_.data(); const auto& [kind, a, b, atom] : steps_) {
    switch (kind) {
      case Step::Kind::constant:
        *next++ = a;
        break;
      case Step::Kind::symbol: {
        const auto found = symbols.find(static_cast<int>(a));
        if (found == symbols.end()) fail(ErrorCode::internal, "s{} has no value", a);
        *next++ = found->second;
        break;
      }
      case Step::Kind::sum:
        *next++ = checked_add(known[a], known[b]);
        break;
      case Step::Kind::product:
        *next++ = checked_multiply(known[a], known[b]);
        break;
      case Step::Kind::atom:
        *next++ = apply(atom, known[a], known[b]);
    }
  }
}

}  // namespace ingot
