#include "support/encoders.h"

#include <cmath>
#include <random>

namespace ingot::test {

Value Encoder::operator()(Builder& b, DType dtype) const {
  const std::int64_t width = heads * depth;
  std::mt19937 random(width);
  const auto constant = [&](const Extents& shape, double scale) {
    const Tensor tensor(DType::f32, shape);
    for (float& value : tensor.values<float>()) value = static_cast<float>(scale * (random() % 2001 / 1000.0 - 1));
    return b.constant(tensor.to(dtype));
  };
  const auto dense = [&](Value x, std::int64_t columns) {
    const std::int64_t rows = x.dim(-1).offset();
    const Value product = b.matmul(x, constant({rows, columns}, 2 / std::sqrt(rows)));
    return product + constant({columns}, 0.1);
  };
  const auto normalised = [&](Value x) {
    const Value scaled = b.norm(x, {{2}, 1e-5}) * (constant({width}, 0.1) + 1);
    return scaled + constant({width}, 0.1);
  };
  const auto by_heads = [&](Value x) {
    return b.transpose(b.reshape(dense(x, width), {batch, length, heads, depth}), {0, 2, 1, 3});
  };
  const auto rounded = [&](Value x) { return rounds_scores ? b.cast(b.saturate(x * 4, DType::i8), dtype) * 0.25 : x; };

  Value x = b.input("x", {dtype, {batch, length, width}});
  const Value mask = b.input("mask", {dtype, {batch, length}}), added = bias(b.reshape(mask, {batch, 1, 1, length}));
  x = normalised(x + b.slice(constant({1, length.range().max, width}, 1), 1, 0, length));
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const Value q = rounded(by_heads(x)), k = rounded(by_heads(x)), v = by_heads(x);
    const Value mixed = b.attention(q, k, v, added, {.scale = 1 / std::sqrt(depth)});
    x = normalised(dense(b.reshape(b.transpose(mixed, {0, 2, 1, 3}), x.shape()), width) + x);
    x = normalised(dense(b.map(Fn::gelu, {dense(x, 2 * width)}), width) + x);
  }
  return head(x, b.reshape(mask, {batch, length, 1}));
}

Value Encoder::first_token(Value rows, Value /*mask*/) { return rows.builder->slice(rows, 1, 0, 1); }

Value Encoder::weighted_mean(Value rows, Value mask) {
  Builder& b = *rows.builder;
  const Value total = b.reduce(rows * mask, {Reduction::sum, {1}});
  return total / b.map(Fn::max, {b.reduce(mask, {Reduction::sum, {1}}), b.scalar(mask.dtype(), 1e-3)});
}

}  // namespace ingot::test
