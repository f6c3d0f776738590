// Quotients and remainders. Both take the same steps, so that recombine() can pair them up again.
#include <algorithm>

#include "sym/polynomial.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;

struct Division {
  Expr quotient, remainder;
};

std::optional<Term> as_term(const Expr& expr) {
  if (expr.constant()) return Term{expr.offset(), {}};
  if (expr.offset() == 0 && expr.terms().size() == 1) return expr.terms()[0];
  return std::nullopt;
}

/// Takes out whole multiples of a divisor that is not zero.
Split take_multiples(const Expr& a, const Expr& b) {
  if (const auto term = as_term(b)) return Polynomial::split(a, *term);
  constexpr int kMaxSteps = 8;
  Split result{0, a};
  for (int step = 0; step < kMaxSteps; ++step) {
    const Expr multiple = Polynomial::split(result.rest, b.terms()[0]).multiple;
    if (multiple == 0) break;
    result = {Polynomial::add(result.multiple, multiple), Polynomial::add(result.rest, -multiple * b)};
  }
  return result.rest.terms().size() < a.terms().size() ? result : Split{0, a};
}

std::optional<Expr> divide_exactly(const Expr& a, const Expr& b) {
  const Split split = take_multiples(a, b);
  return split.rest == 0 ? std::optional(split.multiple) : std::nullopt;
}

/// The quotient, if it is the same for every value of the operands.
std::optional<std::int64_t> fixed_quotient(const Expr& a, const Expr& b) {
  if (a == 0) return 0;
  const Interval range = a.range() / b.range();
  if (range.min == range.max) return range.min;
  if (!Polynomial::relational(a) && !Polynomial::relational(b)) return std::nullopt;
  if (proves_nonnegative(b - a - 1) && proves_nonnegative(a)) return 0;
  if (a.range().max < 0 && proves_nonnegative(a == -1 ? b : a + b)) return -1;
  return std::nullopt;
}

/// The divisors of `divisor` that might be the place value of some terms of `expr`, larger ones first.
std::vector<Expr> candidate_units(const Expr& expr, const Expr& divisor) {
  std::vector<Expr> units;
  const std::optional<Term> whole = as_term(divisor);
  if (!whole) {
    for (const Term& term : expr.terms()) {
      const Atom& atom = *term.factors[0];
      if (term.factors.size() != 1 || (atom.kind != Kind::variable && atom.kind != Kind::modulo)) continue;
      const Expr& bound = atom.kind == Kind::variable ? atom.a : atom.b;
      if (bound.range().max > 1 && bound != divisor && divide_exactly(divisor, bound)) units.push_back(bound);
    }
    return units;
  }
  std::vector<Term> shared;
  for (const Term& term : expr.terms()) shared.push_back(Polynomial::common(term, *whole));
  std::ranges::stable_sort(shared, [](const Term& a, const Term& b) {
    return std::pair(a.factors.size(), a.coefficient) > std::pair(b.factors.size(), b.coefficient);
  });
  Term running = shared.empty() ? Term{} : shared[0];
  for (const Term& term : shared) {
    running = Polynomial::common(running, term);
    for (const Expr& unit : {Polynomial::from({term}), Polynomial::from({running})}) {
      if (unit != 1 && std::ranges::find(units, unit) == units.end()) units.push_back(unit);
    }
  }
  return units;
}

/// The only quotient in a sum, if its coefficient is 1.
const Factor* lone_quotient(const Expr& sum) {
  const Factor* found = nullptr;
  for (const Term& term : sum.terms()) {
    if (term.coefficient != 1 || term.factors.size() != 1 || term.factors[0]->kind != Kind::divide) continue;
    if (found) return nullptr;
    found = term.factors.data();
  }
  return found;
}

Expr quotient_atom(const Expr& a, const Expr& b) {
  Interval range = a.range() / b.range();
  if (const Atom* index = a.atom(); index && index->kind == Kind::variable && !b.constant() && b.range().min >= 0) {
    range.max = std::clamp<std::int64_t>(((index->a - 1) / b).range().max, 0, range.max);
  }
  return Polynomial::from(AtomNode{{Kind::divide, 0, a, b, range}});
}

/// (x / c + y) / b is (x + c * y) / (c * b).
Expr merged_quotient(const Expr& a, const Expr& b) {
  constexpr std::int64_t kLargeDivisor = std::int64_t{1} << 24;  // Merging stops well short of overflow.
  const Factor* inner = lone_quotient(a);
  if (!inner || std::max((*inner)->b.range().min, b.range().min) > kLargeDivisor) return quotient_atom(a, b);
  const auto [scale, others] = Polynomial::split(a, *inner);
  if (scale != 1) return quotient_atom(a, b);  // x / c is also a factor of some product.
  return ((*inner)->a + (*inner)->b * others) / ((*inner)->b * b);
}

Division divide(const Expr& a, const Expr& b);

/// Divides what is left once the multiples of `b` are out.
Division divide_rest(const Expr& a, const Expr& b) {
  if (const auto quotient = fixed_quotient(a, b)) return {*quotient, a - b * *quotient};
  const bool positive = proves_nonnegative(b);
  if (positive) {
    if (const auto digits = split_digits(a, b)) {
      const Division high = divide(digits->multiple, take_multiples(b, digits->unit).multiple);
      return {high.quotient, high.remainder * digits->unit + digits->rest};
    }
    if (const Atom* inner = a.atom(); inner && inner->kind == Kind::modulo && proves_nonnegative(inner->b)) {
      if (const auto count = divide_exactly(inner->b, b)) {
        const Division low = divide(inner->a, b);
        return {low.quotient % *count, low.remainder};
      }
    }
  }
  AtomNode remainder{{Kind::modulo, 0, a, b, a.range() % b.range()}};
  const Expr quotient = remainder.quotient = positive ? merged_quotient(a, b) : quotient_atom(a, b);
  return {quotient, Polynomial::from(std::move(remainder))};
}

Division divide(const Expr& a, const Expr& b) {
  if (a.constant() && b.constant()) return {floor_divide(a.offset(), b.offset()), floor_modulo(a.offset(), b.offset())};
  if (b == 0) return {0, 0};
  if (b == 1) return {a, 0};
  if (b.range().max < 0 && b != kNoMin) {
    const Division flipped = divide(-a, -b);
    return {flipped.quotient, -flipped.remainder};
  }
  Split split = take_multiples(a, b);
  // Kernels divide more cheaply when the dividend cannot be negative.
  if (const std::int64_t low = split.rest.range().min; b.constant() && low < 0 && low > INT32_MIN) {
    const std::int64_t lift = floor_divide(low, b.offset());
    split = {split.multiple + lift, split.rest - b * lift};
  }
  const Division rest = divide_rest(split.rest, b);
  return {split.multiple + rest.quotient, rest.remainder};
}

/// The atom of a remainder's quotient that no other rule could have put there.
const Factor* quotient_factor(const Atom& remainder) {
  const Factor* found = nullptr;
  for (const Term& term : node_of(remainder).quotient.terms()) {
    const Factor& factor = term.factors[0];
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    if (factor->kind != Kind::divide && factor->kind != Kind::modulo) continue;
    if (!found || node_of(*factor).depth > node_of(**found).depth) found = &factor;
  }
  return found;
}

bool has_factor(const Expr& sum, const Atom& atom) {
  return std::ranges::any_of(sum.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, [&](const Factor& factor) { return compare(*factor, atom) == 0; });
  });
}

/// Joins `low`, which is x % b, with x / b or with x / b % c.
std::optional<Expr> join(const Expr& sum, const Factor& low) {
  const Factor* quotient = quotient_factor(*low);
  if (!quotient) return std::nullopt;
  const Expr& exact = node_of(*low).quotient;
  if (has_factor(sum, **quotient)) {
    const auto [scale, others] = Polynomial::split(sum, low);
    if (Polynomial::split(others, *quotient).multiple == scale * low->b) {
      return Polynomial::add(others, scale * Polynomial::add(low->a, -low->b * exact));
    }
  }
  for (const Term& term : sum.terms()) {
    for (const Factor& high : term.factors) {
      if (high->kind != Kind::modulo || !has_factor(high->a, **quotient) || !proves_nonnegative(high->b)) continue;
      const auto [scale, others] = Polynomial::split(sum, low);
      const auto [high_scale, rest] = Polynomial::split(others, high);
      const Expr carried = Polynomial::add(high->a, -exact);
      if (high_scale != scale * low->b || has_factor(carried, **quotient)) continue;
      const Expr joined = (low->a + low->b * carried) % (low->b * high->b);
      if (!has_factor(joined, *low)) return Polynomial::add(rest, scale * joined);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Digits> split_digits(const Expr& expr, const Expr& divisor) {
  for (const Expr& unit : candidate_units(expr, divisor)) {
    if (unit == divisor || !proves_nonnegative(unit)) continue;
    const auto [multiple, rest] = take_multiples(expr, unit);
    if (const auto carry = fixed_quotient(rest, unit)) return Digits{unit, multiple + *carry, rest - unit * *carry};
  }
  return std::nullopt;
}

Expr recombine(const Expr& sum) {
  if (sum.terms().size() < 2) return sum;
  for (const Term& term : sum.terms()) {
    for (const Factor& factor : term.factors) {
      if (factor->kind != Kind::modulo) continue;
      if (const auto joined = join(sum, factor)) return recombine(*joined);
    }
  }
  return sum;
}

Expr operator/(const Expr& a, const Expr& b) { return divide(a, b).quotient; }
Expr operator%(const Expr& a, const Expr& b) { return divide(a, b).remainder; }
Expr ceil_div(const Expr& a, const Expr& b) { return proves_nonnegative(b) ? (a - 1) / b + 1 : -(-a / b); }

}  // namespace ingot
