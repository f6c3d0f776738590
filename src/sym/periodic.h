// Sizes that depend on one symbol through divisions by constants, as those of TensorFlow's "SAME" padding do. Such a
// formula is a straight line for each remainder of the symbol, so trying them all shows what no rewriting can.
#pragma once

#include "sym/expr.h"

namespace ingot {

/// The same size as a constant or a single quotient, if it is one. Otherwise each layer's would nest in the next's.
Expr shortest_form(const Expr& size);
/// As Expr::range(), but exact for a size that only repeats.
Interval tightest_range(const Expr& size);

}  // namespace ingot
