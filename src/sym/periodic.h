// Sizes that depend on one symbol through divisions by constants, as those of TensorFlow's "SAME" padding do. Such a
// formula is a straight line for each remainder of the symbol, so trying them all shows what no rewriting can.
#pragma once

#include "sym/expr.h"

namespace ingot {

/// The same size as a constant or a single quotient, if it is one. Otherwise each layer's would nest in the next's.
Expr shortest_form(const Expr& size);
/// As Expr::range(), but exact for a size that only repeats.
Interval tightest_range(const Expr& size);

/// The least values that symbols can have, going by conditions that are known to hold. A chain of unpadded convolutions
/// needs an input of some length, and that decides the clamps in the slices beside them.
class Facts {
 public:
  void assume(const Expr& condition);
  /// Without the minima, maxima and comparisons that the facts decide.
  Expr simplified(const Expr& size) const;

 private:
  Interval range_of(const Expr& size) const;

  Bindings least_;
};

}  // namespace ingot
