#pragma once

#include <map>
#include <optional>

#include "ir/nest_builder.h"

namespace ingot {

/// Makes NaN of the floats that come of an index out of range. A run that is only enqueued reports such an index later,
/// and until then the clamped one would give a plausible answer. Integers have no NaN, so they carry their doubt on to
/// the floats that are made from them, as the codes of a quantised table do.
class BadIndices {
 public:
  explicit BadIndices(NestBuilder& builder) : builder_(builder) {}

  /// As NestBuilder::as_index(). `doubt` becomes the condition under which the coordinate is wrong, if it can be.
  Expr as_index(Scalar value, const Expr& extent, const Expr& guard, std::optional<Scalar>& doubt);
  /// `value`, which is wrong where `doubt` holds.
  Scalar spoil(Scalar value, const std::optional<Scalar>& doubt);
  /// Where an integer is wrong, if it can be.
  std::optional<Scalar> doubt_of(Scalar value) const;

  /// What is found inside a loop cannot be used after it.
  void begin_stage() { outside_ = doubts_; }
  void end_stage() { doubts_ = outside_; }

 private:
  std::optional<Scalar> either(const std::optional<Scalar>& a, const std::optional<Scalar>& b);

  NestBuilder& builder_;
  std::map<int, Scalar> doubts_, outside_;  // By Scalar::id.
};

}  // namespace ingot
