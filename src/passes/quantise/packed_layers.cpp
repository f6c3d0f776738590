#include "passes/quantise/packed_layers.h"

#include <cmath>

#include "passes/constants.h"
#include "passes/packed_codes.h"

namespace ingot::passes {
namespace {

constexpr op::Coding kCoding{.bits = 4, .block = 32, .zero = 8};

}  // namespace

bool can_pack_weights(const Graph& graph, const Node& layer) {
  if (!is<op::MatMul>(layer.op) || !is_constant(graph, layer.inputs[1])) return false;
  const Shape& shape = graph.type(layer.inputs[1]).shape;
  return shape.size() == 2 && product(shape) != 0 && shape[0] % kCoding.block == 0;
}

Value with_packed_weights(Value layer) {
  Builder& builder = *layer.builder;
  const Value given = layer.input(1);
  const Tensor matrix = contents(builder.graph(), given.id).to(DType::f32);
  const std::span weights = matrix.values<const float>();
  const std::int64_t depth = matrix.shape()[0], columns = matrix.shape()[1], blocks = depth / kCoding.block;

  // There is one more code below zero than above, so a block's largest weight takes it, whatever its sign.
  const Tensor exact(DType::f32, {columns, blocks});
  const std::span exact_scales = exact.values<float>();
  parallel_for(blocks, [&](std::size_t block) {
    for (std::int64_t column = 0; column < columns; ++column) {
      float peak = 0;
      for (std::int64_t k = 0; k < kCoding.block; ++k) {
        const float weight = weights[(block * kCoding.block + k) * columns + column];
        if (std::abs(weight) > std::abs(peak) || std::isnan(weight)) peak = weight;
      }
      exact_scales[column * blocks + block] = peak / -kCoding.zero;
    }
  });
  const Tensor stored = exact.to(given.dtype()), rounded = stored.to(DType::f32);
  const auto code = [&, scales = rounded.values<const float>()](std::int64_t k, std::int64_t column) {
    const float steps = std::rint(weights[k * columns + column] / scales[column * blocks + k / kCoding.block]);
    return static_cast<int>(std::fmin(std::fmax(steps + kCoding.zero, 0), 2 * kCoding.zero - 1));
  };
  const std::vector inputs{builder.constant(packed_codes(depth, columns, kCoding.bits, code)),
                           builder.constant(stored)};
  return builder.matmul(layer.input(0), builder.add(op::Unpack{kCoding}, inputs, {given.type()})[0]);
}

}  // namespace ingot::passes
