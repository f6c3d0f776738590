#pragma once

#include <unordered_map>
#include <vector>

#include "sym/expr.h"

namespace ingot {

/// One Expr's place among some Formulas. The default one is zero.
struct Formula {
  int index = 0;
};

/// Exprs of symbols as one straight-line program over an array of integers, in which what they share is worked out
/// once. Each new shape costs one run of it.
class Formulas {
 public:
  class Values {
   public:
    std::int64_t operator[](Formula formula) const { return values_[formula.index]; }

   private:
    friend class Formulas;
    std::vector<std::int64_t> values_;
  };

  Formulas() { add(0); }

  Formula add(const Expr& expr);
  /// From now on, `symbol` stands for `value` and needs no binding.
  void define(const Expr& symbol, const Expr& value);
  /// Throws as Expr::evaluate() does. Allocates nothing once `values` has been used for as many formulas.
  void evaluate(const Bindings& symbols, Values& values) const;

 private:
  struct Step {
    enum class Kind : std::uint8_t { constant, symbol, sum, product, atom };
    Kind kind;
    std::int64_t a, b = 0;  // A value, an id, or the places of two operands.
    Atom::Kind atom = Atom::Kind::symbol;
  };

  Step step_for(const Expr& expr);

  std::vector<Step> steps_;
  std::unordered_map<Expr, Formula, ExprHash> known_;
};

}  // namespace ingot
