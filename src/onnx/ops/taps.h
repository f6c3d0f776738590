// Interpolation: an element as a weighted sum of a few neighbours on each axis.
#pragma once

#include "ir/builder.h"

namespace ingot::importer {

struct Tap {
  Expr index;
  std::optional<Scalar> weight;  ///< 1 if absent.
};
using Taps = std::vector<Tap>;

/// One tap with no weight for each coordinate.
std::vector<Taps> exact_taps(const Coords& at);

/// Calls `visit` with the weighted element of `x` at each combination of one tap for each axis.
void for_each_tap(CustomBuilder& nest, Value x, const std::vector<Taps>& axes,
                  const std::function<void(Scalar)>& visit);
Scalar interpolate(CustomBuilder& nest, Value x, const std::vector<Taps>& axes);

/// The weight of a neighbour at this distance, which may be negative.
Scalar linear_weight(Scalar distance);
/// The same for Keys's cubic with the coefficient `a`.
Scalar cubic_weight(Scalar distance, double a);

/// Whether a position is on the axis, or at most `slack` beyond either end.
Scalar lies_within(Scalar position, const Expr& extent, int slack = 0);
/// A tap at a whole position, which counts for nothing if that is outside the axis.
Tap zero_padded(Scalar position, Scalar weight, const Expr& extent);
/// The two such taps around a position.
Taps linear_taps(Scalar position, const Expr& extent);

}  // namespace ingot::importer
