#include "sym/polynomial.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace ingot {
namespace {

std::size_t mix(std::size_t seed, std::size_t value) {
  std::size_t x = (seed ^ (seed >> 29)) * 0xbf58476d1ce4e5b9 + value + 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 32)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

template <class T>
int order(const T& a, const T& b) {
  return static_cast<int>(b < a) - static_cast<int>(a < b);
}

bool precedes(const Factor& a, const Factor& b) { return compare(*a, *b) < 0; }

int compare_factors(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return order(b.factors.size(), a.factors.size());
  for (std::size_t i = 0; i < a.factors.size(); ++i) {
    if (const int result = compare(*a.factors[i], *b.factors[i])) return result;
  }
  return 0;
}

/// Whether the terms of `a` are those of `b` times `sign`.
bool parallel(const Expr& a, const Expr& b, int sign) {
  return std::ranges::equal(a.terms(), b.terms(), [sign](const Term& x, const Term& y) {
    return x.coefficient == checked_multiply(y.coefficient, sign) && compare_factors(x, y) == 0;
  });
}

bool implies(const Atom& a, const Atom& b) {
  if (a.kind != b.kind || !parallel(a.a, b.a, 1)) return false;
  return a.kind == Atom::Kind::zero ? a.a.offset() == b.a.offset() : a.a.offset() <= b.a.offset();
}

bool excludes(const Atom& a, const Atom& b) {
  if (a.kind != b.kind) return false;
  if (a.kind == Atom::Kind::zero) return a.a.offset() != b.a.offset() && parallel(a.a, b.a, 1);
  return a.a.offset() <= ~b.a.offset() && parallel(a.a, b.a, -1);
}

Term multiply_terms(const Term& a, const Term& b) {
  Term result{checked_multiply(a.coefficient, b.coefficient), a.factors};
  for (const Factor& factor : b.factors) {
    if (is_condition(*factor)) {
      if (std::ranges::any_of(result.factors, [&](const Factor& f) { return excludes(*f, *factor); })) return {0, {}};
      if (std::ranges::any_of(result.factors, [&](const Factor& f) { return implies(*f, *factor); })) continue;
      std::erase_if(result.factors, [&](const Factor& f) { return implies(*factor, *f); });
    }
    result.factors.insert(std::ranges::upper_bound(result.factors, factor, precedes), factor);
  }
  return result;
}

}  // namespace

int compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (a.kind != b.kind) return order(a.kind, b.kind);
  if (a.id != b.id) return order(a.id, b.id);
  if (a.hash != b.hash) return order(a.hash, b.hash);
  const int first = compare(a.a, b.a);
  return first != 0 ? first : compare(a.b, b.b);
}

int compare(const Expr& a, const Expr& b) {
  const auto x = a.terms(), y = b.terms();
  if (x.size() != y.size()) return order(y.size(), x.size());
  for (std::size_t i = 0; i < x.size() && x.data() != y.data(); ++i) {
    if (const int result = compare_factors(x[i], y[i])) return result;
    if (x[i].coefficient != y[i].coefficient) return order(x[i].coefficient, y[i].coefficient);
  }
  return order(a.offset(), b.offset());
}

std::size_t Expr::hash() const { return mix(terms_ ? terms_->hash : 0, constant_); }

Expr Polynomial::from(std::vector<Term> terms, std::int64_t offset) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  Expr::Terms sum;
  sum.terms.reserve(terms.size());
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (!sum.terms.empty() && compare_factors(sum.terms.back(), term) == 0) {
      sum.terms.back().coefficient = checked_add(sum.terms.back().coefficient, term.coefficient);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });
  for (const Term& term : sum.terms) {
    Interval range{term.coefficient, term.coefficient};
    sum.hash = mix(sum.hash, term.coefficient);
    for (const Factor& factor : term.factors) {
      range = range * factor->range;
      sum.hash = mix(sum.hash, factor->hash);
      sum.depth = std::max(sum.depth, node_of(*factor).depth);
      sum.relational |= node_of(*factor).relational;
    }
    sum.range = sum.range + range;
  }
  Expr result(offset);
  if (!sum.terms.empty()) result.terms_ = std::make_shared<const Expr::Terms>(std::move(sum));
  return result;
}

Expr Polynomial::from(AtomNode atom) {
  if (atom.range.min == atom.range.max && atom.kind != Atom::Kind::variable) return atom.range.min;
  atom.hash = mix(mix(mix(static_cast<std::size_t>(atom.kind), atom.id), atom.a.hash()), atom.b.hash());
  atom.hash = mix(mix(atom.hash, atom.range.min), atom.range.max);
  atom.depth = 1 + std::max(depth(atom.a), depth(atom.b));
  atom.relational = relational(atom.a) || relational(atom.b) || atom.kind == Atom::Kind::symbol ||
                    atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max;
  return from(std::make_shared<const AtomNode>(std::move(atom)));
}

Expr Polynomial::with_offset(Expr expr, std::int64_t offset) {
  expr.constant_ = offset;
  return expr;
}

Expr Polynomial::add(const Expr& a, const Expr& b) {
  const std::int64_t offset = checked_add(a.offset(), b.offset());
  if (!a.terms_ || !b.terms_) return with_offset(a.terms_ ? a : b, offset);
  std::vector<Term> terms = a.terms_->terms;
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return from(std::move(terms), offset);
}

Expr Polynomial::multiply(const Expr& a, const Expr& b) {
  const std::int64_t offset = checked_multiply(a.offset(), b.offset());
  if (!a.terms_ && !b.terms_) return offset;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Term> terms;
  const auto add_scaled = [&terms](const Expr& expr, std::int64_t scale) {
    if (scale == 0) return;
    for (const Term& term : expr.terms()) terms.push_back({checked_multiply(term.coefficient, scale), term.factors});
  };
  add_scaled(a, b.offset());
  add_scaled(b, a.offset());
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) terms.push_back(multiply_terms(x, y));
  }
  return from(std::move(terms), offset);
}

Split Polynomial::split(const Expr& expr, const Term& divisor) {
  std::vector<Term> multiples, rest;
  for (const Term& term : expr.terms()) {
    if (floor_modulo(term.coefficient, divisor.coefficient) != 0 ||
        !std::ranges::includes(term.factors, divisor.factors, precedes)) {
      rest.push_back(term);
      continue;
    }
    Term& quotient = multiples.emplace_back(Term{floor_divide(term.coefficient, divisor.coefficient), {}});
    std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(quotient.factors), precedes);
  }
  const bool constant = divisor.factors.empty();
  const std::int64_t whole = constant ? floor_divide(expr.offset(), divisor.coefficient) : 0;
  const std::int64_t left = constant ? floor_modulo(expr.offset(), divisor.coefficient) : expr.offset();
  if (multiples.empty()) return {whole, with_offset(expr, left)};
  return {from(std::move(multiples), whole), from(std::move(rest), left)};
}

Term Polynomial::common(const Term& a, const Term& b) {
  const auto magnitude = [](std::int64_t value) { return value < 0 ? checked_multiply(value, -1) : value; };
  Term result{std::gcd(magnitude(a.coefficient), magnitude(b.coefficient)), {}};
  std::ranges::set_intersection(a.factors, b.factors, std::back_inserter(result.factors), precedes);
  return result;
}

}  // namespace ingot
