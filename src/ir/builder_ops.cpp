// The shape rule of each operation.
#include <algorithm>

#include "base/fail.h"
#include "ir/builder.h"
#include "ir/scalar.h"
#include "ir/text.h"
#include "sym/periodic.h"

namespace ingot {
namespace {

/// Builds the message only when the condition is in doubt.
void require_that(Value x, const Expr& condition, const std::function<std::string()>& message) {
  if (condition != 1) x.builder->require(condition, message());
}

void require_sizes(Value x, const Shape& shape) {
  for (const Expr& extent : shape) {
    require_that(x, less_equal(0, extent), [&] { return "the shape " + text(shape) + " has a negative dimension"; });
  }
}

void require_equal(Value a, int a_axis, Value b, int b_axis) {
  require_that(a, equal(a.dim(a_axis), b.dim(b_axis)), [&] {
    return "axis " + std::to_string(a_axis) + " of " + text(a.shape()) + " must match axis " + std::to_string(b_axis) +
           " of " + text(b.shape());
  });
}

void expect(bool holds, std::string_view what, Value x) {
  if (!holds) fail(ErrorCode::invalid_model, "expected {}, but the input is {}", what, text(x.type()));
}

void expect_same_type(Value a, Value b) {
  if (a.dtype() == b.dtype()) return;
  fail(ErrorCode::invalid_model, "the inputs must have one type, not {} and {}", name_of(a.dtype()),
       name_of(b.dtype()));
}

void expect_axis(Value x, std::int64_t axis) {
  if (axis < 0 || axis >= x.rank()) fail(ErrorCode::invalid_model, "{} has no axis {}", text(x.type()), axis);
}

Ints sorted_axes(Value x, Ints axes) {
  for (const std::int64_t axis : axes) expect_axis(x, axis);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) fail(ErrorCode::invalid_model, "an axis is named twice");
  return axes;
}

/// Stretches the dimensions of `x` that are neither 1 nor those of `shape`, of which `kept` trailing axes stay.
Value stretch(Value x, const Shape& shape, int kept = 0) {
  Shape stretched = x.shape();
  for (int back = 1; back <= x.rank() - kept; ++back) {
    Expr& dim = stretched[x.rank() - kept - back];
    if (dim != 1) dim = shape[shape.size() - back];
  }
  return stretched == x.shape() ? x : x.builder->add(op::Broadcast{}, {x}, {{x.dtype(), stretched}})[0];
}

/// Fills in the attributes that were left empty, and checks them all.
void complete(op::Window& window, Value x) {
  expect(x.rank() >= 3, "a batch axis, a channel axis and spatial axes", x);
  const std::size_t rank = x.rank() - 2;
  for (Ints* values : {&window.strides, &window.dilations, &window.size}) {
    if (values->empty() && values != &window.size) values->assign(rank, 1);
    if (values->size() != rank || std::ranges::min(*values) < 1) {
      fail(ErrorCode::invalid_model, "a window over {} needs {} positive sizes, strides and dilations", text(x.shape()),
           rank);
    }
  }
  for (Coords* pads : {&window.pads_before, &window.pads_after}) {
    if (pads->empty()) pads->assign(rank, 0);
    if (pads->size() != rank)
      fail(ErrorCode::invalid_model, "a window over {} needs {} pads", text(x.shape()), 2 * rank);
  }
}

Expr reach(const op::Window& window, std::size_t axis) {
  return Expr(window.size[axis] - 1) * window.dilations[axis] + 1;
}

/// How far the window can slide.
Expr room(const op::Window& window, std::size_t axis, const Expr& extent) {
  return extent + window.pads_before[axis] + window.pads_after[axis] - reach(window, axis);
}

DType type_of_product(Value x, Value weights) {
  if (multiplies_quantised(x.dtype(), weights.dtype())) return DType::f32;
  expect_same_type(x, weights);
  return x.dtype();
}

}  // namespace

Value Builder::reshape(Value x, Shape shape) {
  require_sizes(x, shape);
  require_that(x, equal(product(x.shape()), product(shape)),
               [&] { return "cannot reshape " + text(x.shape()) + " to " + text(shape); });
  return add(op::Reshape{}, {x}, {{x.dtype(), std::move(shape)}})[0];
}

Value Builder::transpose(Value x, Ints order) {
  expect(std::ssize(sorted_axes(x, order)) == x.rank(), "a permutation of every axis", x);
  Shape shape;
  for (const std::int64_t axis : order) shape.push_back(x.shape()[axis]);
  return add(op::Transpose{std::move(order)}, {x}, {{x.dtype(), std::move(shape)}})[0];
}

Value Builder::slice(Value x, Coords starts, Coords steps, Shape shape) {
  const std::size_t rank = x.rank();
  expect(starts.size() == rank && steps.size() == rank && shape.size() == rank, "a slice of every axis", x);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) steps[axis] = 1;
    const Expr last = starts[axis] + (shape[axis] - 1) * steps[axis];
    const Expr inside = both(within(starts[axis], x.shape()[axis]), within(last, x.shape()[axis]));
    expect(shape[axis].range().max >= 0 && (inside != 0 || shape[axis].range().min <= 0), "a slice in range", x);
  }
  return add(op::Slice{std::move(starts), std::move(steps)}, {x}, {{x.dtype(), std::move(shape)}})[0];
}

Value Builder::slice(Value x, int axis, const Expr& start, const Expr& count) {
  expect_axis(x, axis);
  Coords starts(x.rank(), 0);
  Shape shape = x.shape();
  starts[axis] = start;
  shape[axis] = count;
  return slice(x, std::move(starts), Coords(x.rank(), 1), std::move(shape));
}

Value Builder::broadcast(Value x, Shape shape) {
  const auto message = [&] { return "cannot broadcast " + text(x.shape()) + " to " + text(shape); };
  require_that(x, x.rank() <= std::ssize(shape) ? 1 : 0, message);
  require_sizes(x, shape);
  for (int back = 1; back <= x.rank(); ++back) {
    require_that(x, either(equal(x.dim(-back), shape[shape.size() - back]), equal(x.dim(-back), 1)), message);
  }
  return add(op::Broadcast{}, {x}, {{x.dtype(), std::move(shape)}})[0];
}

Value Builder::map(Fn fn, std::vector<Value> inputs) {
  std::vector<DType> types;
  Shape shape;
  for (const Value& input : inputs) {
    types.push_back(input.dtype());
    shape = broadcast_shape(shape, input.shape());
  }
  const DType dtype = result_type(fn, types);
  for (Value& input : inputs) input = stretch(input, shape);
  return add(op::Map{fn}, inputs, {{dtype, std::move(shape)}})[0];
}

Value Builder::cast(Value x, DType to) {
  return x.dtype() == to ? x : add(op::Map{Fn::cast}, {x}, {{to, x.shape()}})[0];
}

Value Builder::saturate(Value x, DType to) { return add(op::Map{Fn::saturate}, {x}, {{to, x.shape()}})[0]; }

Value Builder::reduce(Value x, op::Reduce reduce) {
  reduce.axes = sorted_axes(x, std::move(reduce.axes));
  Shape shape = x.shape();
  for (const std::int64_t axis : reduce.axes) shape[axis] = 1;
  return shape == x.shape() ? x : add(reduce, {x}, {{x.dtype(), shape}})[0];
}

Value Builder::concat(const std::vector<Value>& inputs, int axis) {
  if (inputs.empty()) fail(ErrorCode::invalid_model, "there is nothing to concatenate");
  expect_axis(inputs[0], axis);
  Shape shape = inputs[0].shape();
  shape[axis] = 0;
  std::vector<Value> parts;
  for (const Value& input : inputs) {
    expect_same_type(inputs[0], input);
    expect(input.rank() == inputs[0].rank(), "inputs of one rank", input);
    for (int other = 0; other < input.rank(); ++other) {
      if (other == axis) continue;
      require_equal(inputs[0], other, input, other);
      if (input.dim(other).constant()) shape[other] = input.dim(other);
    }
    shape[axis] = shape[axis] + input.dim(axis);
    if (input.dim(axis) != 0) parts.push_back(input);
  }
  return parts.empty() ? inputs[0] : add(op::Concat{axis}, parts, {{inputs[0].dtype(), shape}})[0];
}

Value Builder::pad(Value x, Value fill, const Coords& before, const Coords& after) {
  expect_same_type(x, fill);
  expect(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(), "two pads for each axis", x);
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] + before[axis] + after[axis];
  require_sizes(x, shape);
  if (shape == x.shape() && before == Coords(x.rank(), 0)) return x;
  return add(op::Pad{before}, {x, reshape(fill, {})}, {{x.dtype(), std::move(shape)}})[0];
}

Value Builder::gather(Value data, Value indices, int axis) {
  expect_axis(data, axis);
  expect(is_integer(indices.dtype()), "integer indices", indices);
  Shape shape = data.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return add(op::Gather{axis}, {data, indices}, {{data.dtype(), std::move(shape)}})[0];
}

Value Builder::pool(Value x, op::Pool pool, bool ceil_mode) {
  complete(pool.window, x);
  Shape shape = x.shape();
  for (std::size_t axis = 0; axis < pool.window.size.size(); ++axis) {
    const Expr extent = shape[axis + 2], stride = pool.window.strides[axis];
    const Expr slack = room(pool.window, axis, extent);
    const Expr last_inside = (extent + pool.window.pads_before[axis] - 1) / stride;
    shape[axis + 2] = shortest_form((ceil_mode ? min(ceil_div(slack, stride), last_inside) : slack / stride) + 1);
  }
  require_sizes(x, shape);
  return add(std::move(pool), {x}, {{x.dtype(), std::move(shape)}})[0];
}

Value Builder::softmax(Value x, op::Softmax softmax) {
  expect_axis(x, softmax.axis);
  expect(is_float(x.dtype()), "floats", x);
  return add(softmax, {x}, {x.type()})[0];
}

Value Builder::norm(Value x, op::Norm norm) {
  norm.axes = sorted_axes(x, std::move(norm.axes));
  expect(is_float(x.dtype()), "floats", x);
  return add(std::move(norm), {x}, {x.type()})[0];
}

Value Builder::matmul(Value a, Value b) {
  const DType dtype = type_of_product(a, b);
  for (const Value& x : {a, b}) expect(x.rank() >= 2, "a matrix", x);
  require_equal(a, a.rank() - 1, b, b.rank() - 2);
  const auto batch_of = [](Value x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  Shape shape = broadcast_shape(batch_of(a), batch_of(b));
  const std::vector<Value> inputs{stretch(a, shape, 2), stretch(b, shape, 2)};
  shape.insert(shape.end(), {a.dim(-2), b.dim(-1)});
  return add(op::MatMul{}, inputs, {{dtype, std::move(shape)}})[0];
}

Value Builder::conv(Value x, Value weights, op::Conv conv) {
  const DType dtype = type_of_product(x, weights);
  expect(weights.rank() == x.rank(), "weights of the same rank as the data", weights);
  op::Window& window = conv.window;
  if (window.size.empty()) {
    for (int axis = 2; axis < x.rank(); ++axis) window.size.push_back(weights.dim(axis).constant().value_or(0));
  }
  complete(window, x);
  if (conv.groups < 1) fail(ErrorCode::invalid_model, "a convolution cannot have {} groups", conv.groups);
  const Expr channels = conv.transposed ? weights.dim(0) : weights.dim(1) * conv.groups;
  Expr fits = both(equal(x.dim(1), channels), equal(weights.dim(0) % conv.groups, 0));
  Shape shape = x.shape();
  shape[1] = conv.transposed ? weights.dim(1) * conv.groups : weights.dim(0);
  for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
    Expr& extent = shape[axis + 2];
    const Expr stride = window.strides[axis], pads = window.pads_before[axis] + window.pads_after[axis];
    extent = conv.transposed ? (extent - 1) * stride + reach(window, axis) - pads
                             : shortest_form(room(window, axis, extent) / stride + 1);
    fits = both(fits, equal(weights.shape()[axis + 2], window.size[axis]));
  }
  require_that(x, fits, [&] {
    return "the weights " + text(weights.shape()) + " do not fit a convolution of " + text(x.shape()) + " with " +
           std::to_string(conv.groups) + " group(s) and the window " + text(to_shape(window.size));
  });
  require_sizes(x, shape);
  return add(std::move(conv), {x, weights}, {{dtype, std::move(shape)}})[0];
}

Value Builder::attention(Value q, Value k, Value v, std::optional<Value> bias, op::Attention attention) {
  std::vector<Value> inputs{q, k, v};
  for (const Value& x : inputs) {
    expect(x.rank() == 4 && is_float(x.dtype()), "floats of rank 4", x);
    expect_same_type(q, x);
    require_equal(q, 0, x, 0);
  }
  require_equal(q, 3, k, 3);
  require_equal(k, 1, v, 1);
  require_equal(k, 2, v, 2);
  require_that(q, equal(q.dim(1) % k.dim(1), 0), [] { return "the key heads must divide the query heads"; });
  if (bias) {
    expect(bias->rank() == 4 && is_float(bias->dtype()), "a float bias of rank 4", *bias);
    Shape scores{q.dim(0), q.dim(1), q.dim(2), k.dim(2)};
    for (int axis = 0; axis < 4; ++axis) {
      if (bias->dim(axis) == 1) scores[axis] = 1;
    }
    inputs.push_back(broadcast(*bias, scores));
  }
  return add(attention, inputs, {{q.dtype(), {q.dim(0), q.dim(1), q.dim(2), v.dim(3)}}})[0];
}

}  // namespace ingot
