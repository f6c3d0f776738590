// The weights of a MatMul or Conv, by output channel.
#pragma once

#include "passes/rewrite.h"

namespace ingot::passes {

/// Where the output channels are, in a MatMul or Conv whose weights are a constant matrix or constant filters.
struct Filters {
  int weight_axis, result_axis, rank;
  std::int64_t count;
  std::int64_t inner;  ///< The elements from one index of `weight_axis` to the next.

  static std::optional<Filters> of(const Graph& graph, const Node& layer);
  /// Calls `visit(element, channel)` for each of so many weights, in row-major order.
  void for_each(std::int64_t elements, const auto& visit) const {
    for (std::int64_t element = 0; element < elements;) {
      for (std::int64_t channel = 0; channel < count; ++channel) {
        for (std::int64_t i = 0; i < inner; ++i) visit(element++, channel);
      }
    }
  }
  /// One number, or one for each output channel, shaped to broadcast over the result.
  Value along_result(Value parameter) const;
};

/// A constant's elements as FP32, in a copy that is aligned and may be changed.
Tensor floats_of(const Graph& graph, ValueId constant);

/// What `layer` would give with these FP32 weights if its input were 1 everywhere. Padding makes that vary near the
/// edges, which a small table covers. Null if the table would not be small.
std::optional<Value> response_to_ones(Value layer, const Tensor& weights);

}  // namespace ingot::passes
