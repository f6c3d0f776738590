// Symbolic integers: one type for dimensions, loop indices, addresses, conditions and buffer sizes.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// Both ends are included. The limits of int64 stand for "unbounded".
struct Interval {
  std::int64_t min = 0, max = std::numeric_limits<std::int64_t>::max();
  bool operator==(const Interval&) const = default;
};

/// The values of symbols, by id.
using Bindings = std::map<int, std::int64_t>;

struct Atom;
struct Term;

/// An immutable polynomial over atoms, always in canonical form, so that `==` compares meaning as far as the
/// simplifier can see it. Atoms carry their own ranges, so there is no scope or global table. Constants allocate
/// nothing. Division floors, as in Python; overflow throws. Conditions are 0 or 1. Dividing by zero gives zero, but the
/// simplifier assumes that a symbolic divisor is not zero, and that variables lie within their extents.
class Expr {
 public:
  Expr(std::int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): reads like an integer
  /// A size that is known once inputs are bound. A range of one value gives a constant.
  static Expr symbol(int id, Interval range = {});
  /// A loop index in [0, extent). An extent of 1 does not fold it away.
  static Expr variable(int id, Expr extent);

  std::optional<std::int64_t> constant() const { return terms_ ? std::nullopt : std::optional(constant_); }
  /// The expression is offset() plus the sum of terms().
  std::int64_t offset() const { return constant_; }
  std::span<const Term> terms() const;
  /// The atom, if the expression is exactly one.
  const Atom* atom() const;

  Interval range() const;
  /// Throws if a symbol is unbound or a variable is present.
  std::int64_t evaluate(const Bindings& symbols) const;
  /// Replaces each symbol and variable for which `replacement` gives a value, all at once, and simplifies. The extents
  /// of the variables that remain are rewritten too.
  Expr substitute(const std::function<std::optional<Expr>(const Atom&)>& replacement) const;
  /// The same for atoms of every kind, outermost first.
  Expr replace_atoms(const std::function<std::optional<Expr>(const Expr& atom)>& replacement) const;
  /// Replaces the bound symbols by their values.
  Expr substitute(const Bindings& symbols) const;
  /// Replaces `variables[i]` by `values[i]`, matching by id.
  Expr substitute(std::span<const Expr> variables, std::span<const Expr> values) const;
  /// Visits each symbol and variable, those in variables' extents too, perhaps more than once.
  void for_each_leaf(const std::function<void(const Atom&)>& visit) const;
  /// Whether the symbol or variable `leaf` occurs.
  bool uses(const Expr& leaf) const;

  std::size_t hash() const;
  /// Such as "768*s0*i1 + i2", with s for symbols and i for variables.
  std::string text() const;

  friend bool operator==(const Expr& a, const Expr& b);

 private:
  friend struct Polynomial;
  struct Terms;
  std::int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

struct ExprHash {
  std::size_t operator()(const Expr& expr) const { return expr.hash(); }
};

struct Atom {
  enum class Kind { symbol, variable, divide, modulo, min, max, nonnegative, zero };
  Kind kind;
  int id = 0;  ///< Of a symbol or variable.
  /// A variable's extent; the argument of `nonnegative` (a >= 0) and `zero` (a == 0); the operands of the others.
  Expr a, b;
  Interval range;
  std::size_t hash = 0;
};

struct Term {
  std::int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> factors;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

Expr less(const Expr& a, const Expr& b);
Expr less_equal(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
/// 0 <= index < extent.
Expr within(const Expr& index, const Expr& extent);
Expr both(const Expr& a, const Expr& b);
Expr either(const Expr& a, const Expr& b);
Expr negate(const Expr& condition);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
/// Unknown counts as no.
inline bool provably(const Expr& condition) { return condition == 1; }

inline std::string format_as(const Expr& expr) { return expr.text(); }

}  // namespace ingot
