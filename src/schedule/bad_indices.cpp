#include "schedule/bad_indices.h"

#include <limits>

namespace ingot {

Expr BadIndices::as_index(Scalar value, const Expr& extent, const Expr& guard, std::optional<Scalar>& doubt) {
  const Expr coordinate = builder_.as_index(value, extent, guard);
  doubt = doubt_of(value);
  const Atom* atom = coordinate.atom();
  if (guard == 0 || atom == nullptr || atom->kind != Atom::Kind::variable || atom->id < kFirstDataVariable)
    return coordinate;
  const Scalar wide = builder_.cast(value, DType::i64);
  const Scalar outside = builder_.apply(Fn::bit_or, {builder_.apply(Fn::less, {wide, builder_.index(0)}),
                                                     builder_.apply(Fn::less_equal, {builder_.index(extent), wide})});
  doubt = either(doubt, guard == 1 ? outside : builder_.apply(Fn::bit_and, {outside, builder_.condition(guard)}));
  return coordinate;
}

Scalar BadIndices::spoil(Scalar value, const std::optional<Scalar>& doubt) {
  if (!doubt) return value;
  if (is_float(value.dtype)) {
    return select(*doubt, builder_.constant(value.dtype, std::numeric_limits<double>::quiet_NaN()), value);
  }
  doubts_[value.id] = *either(doubt_of(value), doubt);
  return value;
}

std::optional<Scalar> BadIndices::doubt_of(Scalar value) const {
  const auto found = doubts_.find(value.id);
  return found != doubts_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Scalar> BadIndices::either(const std::optional<Scalar>& a, const std::optional<Scalar>& b) {
  if (!a || !b || a->id == b->id) return a ? a : b;
  return builder_.apply(Fn::bit_or, {*a, *b});
}

}  // namespace ingot
