// Operators that make a tensor from nothing, or from a few numbers.
#include <numbers>

#include "base/system.h"
#include "onnx/ops/common.h"

namespace ingot::importer {
namespace {

Items constant(NodeContext& n) {
  if (n.has("value_string") || n.has("value_strings")) unsupported("string tensors are not supported");
  if (n.has("value_float")) return {n.b.scalar(DType::f32, n.get<double>("value_float"))};
  if (n.has("value_floats")) return {list_constant(n.b, n.get<std::vector<double>>("value_floats"))};
  if (n.has("value_int")) return {to_value(n.b, n.get<std::int64_t>("value_int"))};
  if (n.has("value_ints")) return {list_constant(n.b, n.get<Ints>("value_ints"))};
  return {n.b.constant(n.get<Tensor>(n.has("sparse_value") ? "sparse_value" : "value"))};
}

Items constant_of_shape(NodeContext& n) {
  const Value element = n.has("value") ? n.b.constant(n.get<Tensor>("value")) : n.b.scalar(DType::f32, 0);
  return {n.b.broadcast(n.b.reshape(element, {}), n.sizes(0))};
}

Items range(NodeContext& n) {
  n.ignore({"stash_type"});  // Narrow floats always count in FP32.
  const DType dtype = n.input(0).dtype();
  if (!is_float(dtype)) {
    const Expr start = n.expr(0), limit = n.expr(1), step = n.expr(2);
    n.b.require(negate(equal(step, 0)), "the step must not be zero");
    return {n.b.generate({max(ceil_div(limit - start, step), 0)}, [&](CustomBuilder& nest, const Coords& at) {
      return cast(nest.index(start + at[0] * step), dtype);
    })};
  }
  const Value start = widen(n.scalar(0)), limit = widen(n.scalar(1)), step = widen(n.scalar(2));
  const Value count = call(Fn::ceil, cast(limit - start, DType::f64) / cast(step, DType::f64));
  const Value steps = iota(n.b, max(n.region.integers(cast(count, DType::i64))[0], 0));
  return {cast(start + cast(steps, start.dtype()) * step, dtype)};
}

Items eye_like(NodeContext& n) {
  const Value x = n.input(0, 2, 2);
  const DType dtype = n.dtype("dtype", x.dtype());
  return {n.b.generate(x.shape(), [&](CustomBuilder& nest, const Coords& at) {
    return cast(nest.condition(equal(at[1] - at[0], n.integer("k", 0))), dtype);
  })};
}

Items one_hot(NodeContext& n) {
  const Value indices = cast(n.input(0), DType::i64), values = n.b.reshape(n.input(2), {2});
  const Expr depth = max(n.region.integers(cast(n.scalar(1), DType::i64))[0], 0);
  const int axis = n.axis(-1, indices.rank() + 1);
  return {n.b.generate(inserted(indices.shape(), axis, depth), [&](CustomBuilder& nest, const Coords& at) {
    const Scalar index = nest.read(indices, without(at, axis));
    const Scalar hot =
        call(Fn::equal, where(is_negative(index), index + nest.index(depth), index), nest.index(at[axis]));
    return where(hot, nest.read(values, {1}), nest.read(values, {0}));
  })};
}

std::string seed_of(NodeContext& n) { return n.has("seed") ? std::to_string(n.get<double>("seed")) : n.name(); }

/// FP32 numbers in (0, 1): SplitMix64 of each element's position.
Value uniform(NodeContext& n, const Shape& shape, const std::string& seed) {
  return n.b.generate(shape, [&](CustomBuilder& nest, const Coords& at) {
    const auto word = [&](std::uint64_t bits) {
      return nest.constant(DType::u64, Number{static_cast<std::int64_t>(bits)});
    };
    const auto fold = [&](Scalar z, int shift) { return call(Fn::bit_xor, z, call(Fn::shift_right, z, word(shift))); };
    Scalar z = real_index(nest, dot(at, dense_strides(shape)), DType::u64) * word(0x9e3779b97f4a7c15);
    z = z + word(hash_bytes(std::as_bytes(std::span(seed))));
    z = fold(fold(fold(z, 30) * word(0xbf58476d1ce4e5b9), 27) * word(0x94d049bb133111eb), 31);
    return (cast(call(Fn::shift_right, z, word(41)), DType::f32) + 0.5) * 0x1p-23;
  });
}

Value random_uniform(NodeContext& n, const Shape& shape) {
  const double low = n.real("low", 0);
  return uniform(n, shape, seed_of(n)) * (n.real("high", 1) - low) + low;
}

/// The Box-Muller transform.
Value random_normal(NodeContext& n, const Shape& shape) {
  const Value radius = call(Fn::sqrt, call(Fn::log, uniform(n, shape, seed_of(n))) * -2);
  const Value angle = uniform(n, shape, seed_of(n) + " angle") * (2 * std::numbers::pi);
  return radius * call(Fn::cos, angle) * n.real("scale", 1) + n.real("mean", 0);
}

Value bernoulli(NodeContext& n, const Shape& shape) {
  return call(Fn::less, uniform(n, shape, seed_of(n)), cast(n.input(0), DType::f32));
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
  const Value noise = call(Fn::log, -call(Fn::log, uniform(n, shape, seed_of(n))));
  const Value classes = arg_extreme(n.b.reshape(logits, with(shape, 1, 1)) - noise, 2, Reduction::max);
  return {cast(n.b.reshape(classes, without(shape, 2)), n.dtype("dtype", DType::i32))};
}

Items dropout(NodeContext& n) {
  const Value x = n.input(0);
  n.ignore({"ratio"});  // Before opset 12, which made it an input, there is no training mode.
  const std::string seed = n.has("seed") ? std::to_string(n.get<std::int64_t>("seed")) : n.name();
  if (!n.has(2) || n.constant_ints(2) == Ints{0}) {
    return {x, filled(n.b, x.shape(), n.opset() < 10 ? x.dtype() : DType::boolean, 1)};
  }
  const Value given = n.has(1) ? cast(n.scalar(1), DType::f32) : n.b.scalar(DType::f32, 0.5);
  const Value ratio = where(n.scalar(2), given, like(given, 0));
  const Value kept = call(Fn::less_equal, ratio, uniform(n, x.shape(), seed));
  return {where(kept, x / cast(like(ratio, 1) - ratio, x.dtype()), like(x, 0)), kept};
}

}  // namespace

Operators generator_operators() {
  constexpr std::string_view kRepeats = "Every run draws the same numbers.";
  return {
      {"Bernoulli", like_input<bernoulli>, kRepeats},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Dropout", dropout, "In training mode, every run drops the same elements."},
      {"EyeLike", eye_like},
      {"Multinomial", multinomial, kRepeats},
      {"OneHot", one_hot},
      {"RandomNormal", of_shape<random_normal>, kRepeats},
      {"RandomNormalLike", like_input<random_normal>, kRepeats},
      {"RandomUniform", of_shape<random_uniform>, kRepeats},
      {"RandomUniformLike", like_input<random_uniform>, kRepeats},
      {"Range", range},
  };
}

}  // namespace ingot::importer
