// Encoders of padded text, spelled as exporters spell them.
#pragma once

#include <functional>

#include "ir/builder.h"

namespace ingot::test {

/// Its inputs are x [batch, length, heads * depth] and a float mask [batch, length].
struct Encoder {
  Expr batch, length;
  std::int64_t heads = 2, depth = 16, layers = 2;
  /// Makes [batch, 1, 1 or length, length] from the mask as [batch, 1, 1, length].
  std::function<Value(Value)> bias = [](Value mask) { return (-mask + 1) * -10000; };
  /// Makes the output from the last layer's rows and the mask as [batch, length, 1].
  std::function<Value(Value rows, Value mask)> head = first_token;
  bool rounds_scores = false;  ///< Queries and keys pass through INT8.

  Value operator()(Builder& b, DType dtype) const;

  static Value first_token(Value rows, Value mask);
  static Value weighted_mean(Value rows, Value mask);
};

}  // namespace ingot::test
