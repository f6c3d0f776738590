// Making, reading and rewriting Exprs.
#include "sym/expr.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "sym/polynomial.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;

bool is_leaf(const Atom& atom) { return atom.kind == Kind::symbol || atom.kind == Kind::variable; }

std::int64_t evaluate_atom(const Atom& atom, const Bindings& symbols) {
  if (is_leaf(atom)) {
    const auto found = atom.kind == Kind::symbol ? symbols.find(atom.id) : symbols.end();
    if (found != symbols.end()) return found->second;
    fail(ErrorCode::internal, "{}{} has no value", atom.kind == Kind::symbol ? 's' : 'i', atom.id);
  }
  return apply(atom.kind, atom.a.evaluate(symbols), atom.b.evaluate(symbols));
}

/// One substitution. It rewrites each atom once, however often the atom is shared.
class Substitution {
 public:
  using Replacement = std::function<std::optional<Expr>(const Factor&)>;
  explicit Substitution(Replacement replacement) : replacement_(std::move(replacement)) {}

  /// Nothing if `expr` stays as it is.
  std::optional<Expr> apply(const Expr& expr) {
    const auto changes = [this](const Term& term) {
      return std::ranges::any_of(term.factors, [this](const Factor& factor) { return apply(factor).has_value(); });
    };
    if (std::ranges::none_of(expr.terms(), changes)) return std::nullopt;
    Expr sum = expr.offset();
    for (const Term& term : expr.terms()) {
      Expr value = term.coefficient;
      for (const Factor& factor : term.factors) {
        const std::optional<Expr>& changed = apply(factor);
        value = value * (changed ? *changed : Polynomial::from(factor));
      }
      sum = Polynomial::add(sum, value);
    }
    return recombine(sum);
  }

 private:
  const std::optional<Expr>& apply(const Factor& factor) {
    const auto found = done_.find(factor.get());
    return found != done_.end() ? found->second : done_.emplace(factor.get(), rewrite(factor)).first->second;
  }

  std::optional<Expr> rewrite(const Factor& factor) {
    if (auto value = replacement_(factor)) return value;
    const Atom& atom = *factor;
    const std::optional<Expr> new_a = apply(atom.a), new_b = apply(atom.b);
    if (!new_a && !new_b) return std::nullopt;
    const Expr a = new_a.value_or(atom.a), b = new_b.value_or(atom.b);
    switch (atom.kind) {
      case Kind::variable:
        return Expr::variable(atom.id, a);
      case Kind::divide:
        return a / b;
      case Kind::modulo:
        return a % b;
      case Kind::min:
        return min(a, b);
      case Kind::max:
        return max(a, b);
      case Kind::nonnegative:
        return nonnegative(a);
      default:
        return is_zero(a);
    }
  }

  Replacement replacement_;
  std::unordered_map<const Atom*, std::optional<Expr>> done_;
};

void visit_leaves(const Expr& expr, const std::function<void(const Atom&)>& visit,
                  std::unordered_set<const Atom*>& seen) {
  constexpr int kShallow = 4;  // Walking a shallow atom again costs less than remembering it.
  for (const Term& term : expr.terms()) {
    for (const Factor& factor : term.factors) {
      if (node_of(*factor).depth > kShallow && !seen.insert(factor.get()).second) continue;
      if (is_leaf(*factor)) visit(*factor);
      visit_leaves(factor->a, visit, seen);
      visit_leaves(factor->b, visit, seen);
    }
  }
}

/// Whether the terms hold a number that is no size, as those that choose between a size and "to the end" do.
bool has_huge_number(std::span<const Term> terms) {
  const auto is_huge = [](std::int64_t number) { return number > INT32_MAX || number < INT32_MIN; };
  const auto is_inside = [&](const Expr& operand) {
    return is_huge(operand.offset()) || has_huge_number(operand.terms());
  };
  return std::ranges::any_of(terms, [&](const Term& term) {
    return is_huge(term.coefficient) || std::ranges::any_of(term.factors, [&](const Factor& factor) {
             return is_inside(factor->a) || is_inside(factor->b);
           });
  });
}

std::string atom_text(const Atom& atom) {
  const auto operand = [](const Expr& e) { return e.constant() || e.atom() ? e.text() : "(" + e.text() + ")"; };
  switch (atom.kind) {
    case Kind::symbol:
      return "s" + std::to_string(atom.id);
    case Kind::variable:
      return "i" + std::to_string(atom.id);
    case Kind::divide:
      return "(" + operand(atom.a) + "/" + operand(atom.b) + ")";
    case Kind::modulo:
      return "(" + operand(atom.a) + "%" + operand(atom.b) + ")";
    case Kind::min:
      return "min(" + atom.a.text() + ", " + atom.b.text() + ")";
    case Kind::max:
      return "max(" + atom.a.text() + ", " + atom.b.text() + ")";
    case Kind::nonnegative:
      return "(" + atom.a.text() + " >= 0)";
    default:
      return "(" + atom.a.text() + " == 0)";
  }
}

}  // namespace

Expr Expr::symbol(int id, Interval range) { return Polynomial::from(AtomNode{{Kind::symbol, id, 0, 0, range}}); }

Expr Expr::variable(int id, Expr extent) {
  const Interval range = Interval{0, std::max<std::int64_t>(extent.range().max, 1)} + Interval{0, -1};
  return Polynomial::from(AtomNode{{Kind::variable, id, std::move(extent), 0, range}});
}

std::span<const Term> Expr::terms() const { return terms_ ? terms_->terms : std::span<const Term>(); }

const Atom* Expr::atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

Interval Expr::range() const {
  if (!terms_) return {constant_, constant_};
  // Slices spell "to the end" as an offset near a limit of int64, which outweighs any real size.
  constexpr std::int64_t kHuge = std::int64_t{1} << 62;
  if (constant_ < -kHuge && terms_->range.max == kNoMax && !has_huge_number(terms())) return {kNoMin, -kHuge / 2};
  if (constant_ > kHuge && terms_->range.min == kNoMin && !has_huge_number(terms())) return {kHuge / 2, kNoMax};
  return terms_->range + Interval{constant_, constant_};
}

std::int64_t Expr::evaluate(const Bindings& symbols) const {
  std::int64_t sum = constant_;
  for (const Term& term : terms()) {
    std::int64_t value = term.coefficient;
    for (const Factor& factor : term.factors) value = checked_multiply(value, evaluate_atom(*factor, symbols));
    sum = checked_add(sum, value);
  }
  return sum;
}

Expr Expr::substitute(const std::function<std::optional<Expr>(const Atom&)>& replacement) const {
  const auto of_leaf = [&](const Factor& factor) { return is_leaf(*factor) ? replacement(*factor) : std::nullopt; };
  return terms_ ? Substitution(of_leaf).apply(*this).value_or(*this) : *this;
}

Expr Expr::replace_atoms(const std::function<std::optional<Expr>(const Expr&)>& replacement) const {
  const auto of_atom = [&](const Factor& factor) { return replacement(Polynomial::from(factor)); };
  return terms_ ? Substitution(of_atom).apply(*this).value_or(*this) : *this;
}

Expr Expr::substitute(const Bindings& symbols) const {
  return substitute([&](const Atom& leaf) -> std::optional<Expr> {
    const auto found = leaf.kind == Kind::symbol ? symbols.find(leaf.id) : symbols.end();
    if (found == symbols.end()) return std::nullopt;
    return found->second;
  });
}

Expr Expr::substitute(std::span<const Expr> variables, std::span<const Expr> values) const {
  return substitute([&](const Atom& leaf) -> std::optional<Expr> {
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const Atom* variable = variables[i].atom();
      if (variable && variable->kind == leaf.kind && variable->id == leaf.id) return values[i];
    }
    return std::nullopt;
  });
}

void Expr::for_each_leaf(const std::function<void(const Atom&)>& visit) const {
  std::unordered_set<const Atom*> seen;
  visit_leaves(*this, visit, seen);
}

bool Expr::uses(const Expr& leaf) const {
  const Atom* wanted = leaf.atom();
  bool found = false;
  if (wanted) for_each_leaf([&](const Atom& atom) { found |= atom.kind == wanted->kind && atom.id == wanted->id; });
  return found;
}

std::string Expr::text() const {
  std::string result;
  const auto append = [&result](std::int64_t coefficient, const std::vector<Factor>& factors) {
    std::string term = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (term == "1" && !factors.empty()) term.clear();
    for (const Factor& factor : factors) term += (term.empty() ? "" : "*") + atom_text(*factor);
    if (!result.empty()) result += coefficient < 0 ? " - " : " + ";
    if (result.empty() && coefficient < 0) result += '-';
    result += term;
  };
  for (const Term& term : terms()) append(term.coefficient, term.factors);
  if (constant_ != 0 || !terms_) append(constant_, {});
  return result;
}

bool operator==(const Expr& a, const Expr& b) {
  if (a.constant_ != b.constant_) return false;
  return a.terms_ == b.terms_ || (a.terms_ && b.terms_ && a.terms_->hash == b.terms_->hash && compare(a, b) == 0);
}

Expr operator+(const Expr& a, const Expr& b) {
  const Expr sum = Polynomial::add(a, b);
  return a.constant() || b.constant() ? sum : recombine(sum);
}
Expr operator-(const Expr& a, const Expr& b) { return a + -b; }
Expr operator-(const Expr& a) { return a * -1; }
Expr operator*(const Expr& a, const Expr& b) { return Polynomial::multiply(a, b); }

}  // namespace ingot
