// Operators that sort, or whose output sizes depend on the data.
#include "onnx/flow/loop.h"
#include "onnx/rule/common.h"
#include "reference/evaluate.h"

namespace ingot::importer {
namespace {

Value sort_order(Value x, int axis = 0) { return x.builder->add(op::Sort{axis}, {x}, {{DType::i64, x.shape()}})[0]; }

/// Runs an op that fills the start of a buffer and counts its rows, and gives just those rows.
Value counted_rows(NodeContext& n, const Op& op, const std::vector<Value>& inputs, const Shape& room) {
  if (room[0] == 0) return filled(n.b, room, DType::i64, 0);
  const std::vector<Value> results = n.b.add(op, inputs, {{DType::i64, room}, {DType::i64, {1}}});
  return n.b.slice(results[0], 0, 0, n.region.bind(results[1], {0, room[0].range().max}));
}

/// The positions of the true elements of a vector.
Value positions_of(NodeContext& n, Value flags) {
  if (const auto known = n.region.constant(flags)) {  // Then so is the size of the result.
    Bindings none;
    const std::vector<Type> types = {{DType::i64, flags.shape()}, {DType::i64, {1}}};
    const std::vector<Tensor> results = reference::evaluate(op::Compact{}, std::span(&*known, 1), types, none);
    return n.b.slice(n.b.constant(results[0]), 0, 0, results[1].values<std::int64_t>()[0]);
  }
  return counted_rows(n, op::Compact{}, {flags}, flags.shape());
}

Items top_k(NodeContext& n) {
  const Value x = n.input(0);
  const int axis = n.axis(-1, x.rank());
  n.ignore({"sorted"});  // Sorted is one of the orders that it allows.
  const Expr k = n.has("k") ? n.positive("k") : n.size(1);
  n.b.require(less_equal(k, x.dim(axis)), "K must not exceed the dimension that it selects from");
  const Value indices =
      n.b.add(op::Sort{axis, n.flag("largest", true)}, {x}, {{DType::i64, with(x.shape(), axis, k)}})[0];
  return {gather_elements(x, indices, axis), indices};
}

Items non_zero(NodeContext& n) {
  const Value x = n.input(0), positions = positions_of(n, flatten(cast(x, DType::boolean)));
  if (x.rank() == 0) return {filled(n.b, {0, positions.dim(0)}, DType::i64, 0)};
  std::vector<Value> coordinates;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr stride = product(part(x.shape(), axis + 1));
    const Value steps = stride == 1 ? positions : positions / to_value(n.b, stride);
    coordinates.push_back(axis == 0 ? steps : call(Fn::remainder, steps, to_value(n.b, x.dim(axis))));
  }
  return {stack(coordinates, 0)};
}

/// The input and its axis. With no axis, these operators work on the flattened input.
std::pair<Value, int> input_and_axis(NodeContext& n) {
  return n.has("axis") ? std::pair(n.input(0), n.axis(0, n.input(0).rank())) : std::pair(flatten(n.input(0)), 0);
}

Items compress(NodeContext& n) {
  const auto [x, axis] = input_and_axis(n);
  return {n.b.gather(x, positions_of(n, n.input(1, 1, 1)), axis)};
}

/// Sorts the rows of a matrix as words are sorted, with one stable pass for each column from the last.
Value row_order(NodeContext& n, Value rows) {
  if (rows.dim(1) == 1) return sort_order(flatten(rows));
  const Value columns = reversed(transposed(rows));
  const auto pass = [&](Region& body, Value number, const std::vector<Value>& order) {
    Builder& b = body.builder();
    const Value keys = b.gather(b.gather(body.adopt(columns), number, 0), order[0], 0);
    return Trip{{b.gather(order[0], sort_order(keys), 0)}};
  };
  return build_loop(n.region, rows.dim(1), {iota(n.b, rows.dim(0))}, pass)[0];
}

Items unique(NodeContext& n) {
  const auto [x, axis] = input_and_axis(n);
  const Expr count = x.dim(axis);
  const Value rows = n.b.reshape(move_axis(x, axis, 0), {count, product(without(x.shape(), axis))});
  const Value order = row_order(n, rows), sorted = n.b.gather(rows, order, 0);
  const Value opens_group = n.b.generate({count}, [&](CustomBuilder& nest, const Coords& at) {
    const Scalar differences = reduce_over(nest, {rows.dim(1)}, Reduction::sum, [&](const Coords& column) {
      const Scalar previous = nest.read(sorted, {at[0] - 1, column[0]}, less(0, at[0]));
      return cast(call(Fn::bit_not, call(Fn::equal, nest.read(sorted, {at[0], column[0]}), previous)), DType::i64);
    });
    return call(Fn::bit_or, nest.condition(equal(at[0], 0)), cast(differences, DType::boolean));
  });
  const Value starts = positions_of(n, opens_group);
  const Value bounds = n.b.concat({starts, flatten(to_value(n.b, count))}, 0);
  Value firsts = n.b.gather(order, starts, 0), sizes = n.b.slice(bounds, 0, 1, starts.dim(0)) - starts;
  Value groups = n.b.gather(cumulative(cast(opens_group, DType::i64), 0, Reduction::sum) - 1, sort_order(order), 0);
  if (!n.flag("sorted", true)) {
    const Value as_they_appear = sort_order(firsts);
    firsts = n.b.gather(firsts, as_they_appear, 0);
    sizes = n.b.gather(sizes, as_they_appear, 0);
    groups = n.b.gather(sort_order(as_they_appear), groups, 0);
  }
  return {n.b.gather(x, firsts, axis), firsts, groups, sizes};
}

Items non_max_suppression(NodeContext& n) {
  const Value scores = cast(n.input(1, 3, 3), DType::f32);
  const Value boxes = n.b.reshape(cast(n.input(0, 3, 3), DType::f32), {scores.dim(0), scores.dim(2), 4});
  const auto setting = [&](int input, DType dtype) {
    return n.has(input) ? cast(n.scalar(input), dtype) : n.b.scalar(dtype, 0);
  };
  std::vector<Value> inputs = {boxes, scores, setting(2, DType::i64), setting(3, DType::f32)};
  if (n.has(4)) inputs.push_back(setting(4, DType::f32));
  const auto limit = n.b.known(inputs[2]);
  const Expr per_class = limit ? min(max(limit->front(), 0), scores.dim(2)) : scores.dim(2);
  return {counted_rows(n, op::Nms{n.flag("center_point_box")}, inputs, {scores.dim(0) * scores.dim(1) * per_class, 3})};
}

}  // namespace

Operators selection_operators() {
  return {
      {"Compress", compress}, {"NonMaxSuppression", non_max_suppression}, {"NonZero", non_zero}, {"TopK", top_k},
      {"Unique", unique},
  };
}

}  // namespace ingot::importer
