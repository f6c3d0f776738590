// Operators that make a tensor from nothing, or from a few numbers.
#include "onnx/rule/common.h"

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

}  // namespace

Operators generator_operators() {
  return {
      {"Constant", constant}, {"ConstantOfShape", constant_of_shape}, {"EyeLike", eye_like}, {"OneHot", one_hot},
      {"Range", range},
  };
}

}  // namespace ingot::importer
