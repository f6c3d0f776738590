// The inside of Expr, shared by the files of this folder.
#pragma once

#include "sym/expr.h"
#include "sym/interval.h"

namespace ingot {

using Factor = std::shared_ptr<const Atom>;

/// Every Atom is one of these.
struct AtomNode : Atom {
  int depth = 0;
  /// A symbol, min or max lies inside, so a proof may see more than intervals do.
  bool relational = false;
  /// Of a modulo: a / b, simplified.
  Expr quotient;
};
inline const AtomNode& node_of(const Atom& atom) { return static_cast<const AtomNode&>(atom); }

/// Sorted by falling degree and then by atom, which is an order that long division can use.
struct Expr::Terms {
  std::vector<Term> terms;
  Interval range{0, 0};
  std::size_t hash = 0;
  int depth = 0;
  bool relational = false;
};

/// `expr` = `multiple` * something + `rest`.
struct Split {
  Expr multiple, rest;
};

/// Plain polynomial algebra, which knows nothing of what the atoms mean but that conditions are idempotent.
struct Polynomial {
  /// Sorts the terms, whose own factors are in order, and merges the like ones.
  static Expr from(std::vector<Term> terms, std::int64_t offset = 0);
  static Expr from(Factor atom) { return from({Term{1, {std::move(atom)}}}); }
  static Expr from(AtomNode atom);
  static Expr add(const Expr& a, const Expr& b);
  static Expr multiply(const Expr& a, const Expr& b);
  static Expr with_offset(Expr expr, std::int64_t offset);
  static bool relational(const Expr& expr) { return expr.terms_ && expr.terms_->relational; }
  static int depth(const Expr& expr) { return expr.terms_ ? expr.terms_->depth : 0; }

  /// Takes out the terms that `divisor` divides. A constant divisor also leaves an offset in [0, divisor).
  static Split split(const Expr& expr, const Term& divisor);
  static Split split(const Expr& expr, const Factor& atom) { return split(expr, Term{1, {atom}}); }
  /// The greatest common divisor, with a positive coefficient.
  static Term common(const Term& a, const Term& b);
};

/// A total order: negative, zero or positive.
int compare(const Atom& a, const Atom& b);
int compare(const Expr& a, const Expr& b);

inline bool is_condition(const Atom& atom) {
  return atom.kind == Atom::Kind::nonnegative || atom.kind == Atom::Kind::zero;
}

/// Whether `expr` >= 0 follows from ranges, from the extents of variables and from what the other atoms mean.
bool proves_nonnegative(const Expr& expr);
/// The conditions `expr` >= 0 and `expr` == 0.
Expr nonnegative(const Expr& expr);
Expr is_zero(const Expr& expr);

/// Finds a `unit` > 1 that divides `divisor`, with `expr` = unit * multiple + rest and 0 <= rest < unit. The rest then
/// has no effect on the quotient. A divisor of 0 accepts any constant unit.
struct Digits {
  Expr unit, multiple, rest;
};
std::optional<Digits> split_digits(const Expr& expr, const Expr& divisor);

/// Joins the quotients and remainders in a sum back into what they came from.
Expr recombine(const Expr& sum);

}  // namespace ingot
