// Operators that draw random numbers. Each element is a hash of its position, its node and op::Draws, so a tensor may
// be computed again, or in any order, within one run.
#include <numbers>

#include "base/system.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// SplitMix64's output for the `count`th step from `state`.
Scalar split_mix(Scalar state, Scalar count) {
  const auto word = [&](std::uint64_t bits) {
    return state.builder->constant(DType::u64, Number{static_cast<std::int64_t>(bits)});
  };
  const auto fold = [&](Scalar z, int shift) { return call(Fn::bit_xor, z, call(Fn::shift_right, z, word(shift))); };
  const Scalar z = state + count * word(0x9e3779b97f4a7c15);
  return fold(fold(fold(z, 30) * word(0xbf58476d1ce4e5b9), 27) * word(0x94d049bb133111eb), 31);
}

/// FP32 numbers in (0, 1), which no other call gives. With a `seed` they do not depend on the context's.
Value uniform(NodeContext& n, const Shape& shape, const std::optional<double>& seed) {
  const std::string source =
      fmt::format("{} {}", seed ? std::to_string(*seed) : n.name(), n.region.occurrence(n.name()));
  const Value draws = n.b.add(op::Draws{}, {}, {{DType::u64, {2}}})[0];
  return n.b.generate(shape, [&](CustomBuilder& nest, const Coords& at) {
    Scalar state =
        nest.constant(DType::u64, Number{static_cast<std::int64_t>(hash_bytes(std::as_bytes(std::span(source))))});
    if (!seed) state = split_mix(state, nest.read(draws, {1}));
    state = split_mix(state, nest.read(draws, {0}));
    const Scalar bits = split_mix(state, real_index(nest, dot(at, dense_strides(shape)), DType::u64));
    return (cast(call(Fn::shift_right, bits, nest.constant(DType::u64, 41.0)), DType::f32) + 0.5) * 0x1p-23;
  });
}

Value uniform(NodeContext& n, const Shape& shape) {
  return uniform(n, shape, n.has("seed") ? std::optional(n.get<double>("seed")) : std::nullopt);
}

Value random_uniform(NodeContext& n, const Shape& shape) {
  const double low = n.real("low", 0);
  return uniform(n, shape) * (n.real("high", 1) - low) + low;
}

/// The Box-Muller transform.
Value random_normal(NodeContext& n, const Shape& shape) {
  const Value radius = call(Fn::sqrt, call(Fn::log, uniform(n, shape)) * -2);
  const Value angle = uniform(n, shape) * (2 * std::numbers::pi);
  return radius * call(Fn::cos, angle) * n.real("scale", 1) + n.real("mean", 0);
}

Value bernoulli(NodeContext& n, const Shape& shape) {
  return call(Fn::less, uniform(n, shape), cast(n.input(0), DType::f32));
}

template <Value (*draw)(NodeContext&, const Shape&)>
Items of_shape(NodeContext& n) {
  return {cast(draw(n, to_shape(n.get<Ints>("shape"))), n.dtype("dtype", DType::f32))};
}

template <Value (*draw)(NodeContext&, const Shape&)>
Items like_input(NodeContext& n) {
  return {cast(draw(n, n.input(0).shape()), n.dtype("dtype", n.input(0).dtype()))};
}

/// The largest of the logits plus Gumbel noise is a fair sample.
Items multinomial(NodeContext& n) {
  const Value logits = cast(n.input(0, 2, 2), DType::f32);
  const Shape shape = inserted(logits.shape(), 1, n.integer("sample_size", 1));
  const Value noise = call(Fn::log, -call(Fn::log, uniform(n, shape)));
  const Value classes = arg_extreme(n.b.reshape(logits, with(shape, 1, 1)) - noise, 2, Reduction::max);
  return {cast(n.b.reshape(classes, without(shape, 2)), n.dtype("dtype", DType::i32))};
}

Items dropout(NodeContext& n) {
  const Value x = n.input(0);
  n.ignore({"ratio"});  // Before opset 12, which made it an input, there is no training mode.
  const auto seed = n.has("seed") ? std::optional<double>(n.get<std::int64_t>("seed")) : std::nullopt;
  if (!n.has(2) || n.constant_ints(2) == Ints{0}) {
    return {x, filled(n.b, x.shape(), n.opset() < 10 ? x.dtype() : DType::boolean, 1)};
  }
  const Value given = n.has(1) ? cast(n.scalar(1), DType::f32) : n.b.scalar(DType::f32, 0.5);
  const Value ratio = where(n.scalar(2), given, like(given, 0));
  const Value kept = call(Fn::less_equal, ratio, uniform(n, x.shape(), seed));
  return {where(kept, x / cast(like(ratio, 1) - ratio, x.dtype()), like(x, 0)), kept};
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", like_input<bernoulli>},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", of_shape<random_normal>},
      {"RandomNormalLike", like_input<random_normal>},
      {"RandomUniform", of_shape<random_uniform>},
      {"RandomUniformLike", like_input<random_uniform>},
  };
}

}  // namespace ingot::importer
