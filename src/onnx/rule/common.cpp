#include "onnx/rule/common.h"

#include <numeric>

namespace ingot::importer {

Value widen(Value x) { return cast(x, compute_type(x.dtype())); }

Value to_value(Builder& b, const Expr& number, DType dtype) { return cast(b.dims({number}, {}), dtype); }

Value list_constant(Builder& b, const Ints& numbers) {
  const Tensor tensor(DType::i64, {std::ssize(numbers)});
  std::ranges::copy(numbers, tensor.values<std::int64_t>().begin());
  return b.constant(tensor);
}

Value list_constant(Builder& b, const std::vector<double>& numbers, DType dtype) {
  const Tensor tensor(DType::f64, {std::ssize(numbers)});
  std::ranges::copy(numbers, tensor.values<double>().begin());
  return b.constant(tensor.to(dtype));
}

Value filled(Builder& b, Shape shape, DType dtype, double number) {
  return b.broadcast(b.scalar(dtype, number), std::move(shape));
}

Value plus_optional(NodeContext& n, Value x, int input) { return n.has(input) ? x + n.input(input) : x; }

Shape part(const Shape& list, int begin, int end) {
  end = std::min(end, static_cast<int>(list.size()));
  return {list.begin() + std::min(begin, end), list.begin() + end};
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape with(Shape list, int axis, const Expr& element) {
  list[axis] = element;
  return list;
}

Shape without(Shape list, int axis) {
  list.erase(list.begin() + axis);
  return list;
}

Shape inserted(Shape list, int axis, const Expr& element) {
  list.insert(list.begin() + axis, element);
  return list;
}

Ints axes_between(int begin, int end) {
  Ints axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Value along(Value vector, int axis, int rank) {
  return vector.builder->reshape(vector, with(Shape(rank - axis, 1), 0, product(vector.shape())));
}

Value flatten(Value x) { return x.builder->reshape(x, {product(x.shape())}); }

Value move_axis(Value x, int from, int to) {
  Ints order = axes_between(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return x.builder->transpose(x, order);
}

Value transposed(Value x) { return move_axis(x, x.rank() - 1, x.rank() - 2); }

Value reversed(Value x) {
  return x.builder->slice(x, with(Coords(x.rank(), 0), 0, x.dim(0) - 1), with(Coords(x.rank(), 1), 0, -1), x.shape());
}

Value pick(Value x, int axis, const Expr& position) {
  x.builder->require(within(position, x.dim(axis)), "an index is out of range");
  return x.builder->reshape(x.builder->slice(x, axis, position, 1), without(x.shape(), axis));
}

Value stack(std::vector<Value> items, int axis) {
  for (Value& item : items)
    item = item.builder->reshape(item, inserted(item.shape(), checked_axis(axis, item.rank() + 1), 1));
  return items[0].builder->concat(items, axis);
}

std::vector<Expr> normalised_axes(Builder& b, std::vector<Expr> axes, int rank) {
  if (std::ssize(axes) > rank) invalid("{} axes are too many for rank {}", axes.size(), rank);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (const auto axis = axes[i].constant()) checked_axis(*axis, rank);
    b.require(both(less_equal(-rank, axes[i]), less(axes[i], rank)), "an axis is out of range");
    axes[i] = axes[i] % rank;
    for (std::size_t j = 0; j < i; ++j) b.require(negate(equal(axes[i], axes[j])), "an axis is given twice");
  }
  return axes;
}

Shape spread(const std::vector<Expr>& axes, const std::vector<Expr>& values, Shape others) {
  if (axes.size() != values.size()) invalid("{} values are given for {} axes", values.size(), axes.size());
  for (int axis = 0; axis < std::ssize(others); ++axis) {
    Expr chosen = 0, given = 0;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      chosen = chosen + equal(axes[i], axis) * values[i];
      given = given + equal(axes[i], axis);
    }
    others[axis] = chosen + (1 - given) * others[axis];
  }
  return others;
}

Shape drop_axes(const Shape& shape, const std::vector<Expr>& axes) {
  Shape kept(shape.size() - axes.size(), 0);
  const Shape dropped = spread(axes, Shape(axes.size(), 1), Shape(shape.size(), 0));
  Expr position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (int i = 0; i < std::ssize(kept); ++i) {
      kept[i] = kept[i] + both(equal(dropped[axis], 0), equal(position, i)) * shape[axis];
    }
    position = position + 1 - dropped[axis];
  }
  return kept;
}

Shape around_axis(const Shape& shape, const Expr& axis) {
  Shape parts(3, 0);
  for (int i = 0; i < std::ssize(shape); ++i) {
    const Shape if_here = {product(part(shape, 0, i)), shape[i], product(part(shape, i + 1))};
    for (int j = 0; j < 3; ++j) parts[j] = parts[j] + equal(axis, i) * if_here[j];
  }
  return parts;
}

Expr wrapped_index(Scalar index, const Expr& extent) {
  return index.builder->as_wrapped_index(cast(index, DType::i64), extent);
}

Expr clamped_index(Scalar index, const Expr& extent) {
  return index.builder->as_index(is_float(index.dtype) ? cast(index, DType::i32) : index, extent, 0);
}

Scalar real_index(NestBuilder& nest, const Expr& index, DType dtype) { return cast(nest.index(index), dtype); }

Scalar reduce_over(NestBuilder& nest, const Shape& extents, Reduction reduction,
                   const std::function<Scalar(const Coords&)>& term) {
  const Coords inner = nest.begin_stage(extents);
  const Scalar result = nest.reduce(reduction, term(inner));
  nest.end_stage();
  return result;
}

Value iota(Builder& b, const Expr& count) {
  return b.generate({count}, [](CustomBuilder& nest, const Coords& at) { return nest.index(at[0]); });
}

Value gather_elements(Value data, Value indices, int axis) {
  for (int i = 0; i < data.rank(); ++i) {
    if (i != axis)
      data.builder->require(less_equal(indices.dim(i), data.dim(i)), "the indices are larger than the data");
  }
  return data.builder->generate(indices.shape(), [&](CustomBuilder& nest, const Coords& at) {
    return nest.read(data, with(at, axis, wrapped_index(nest.read(indices, at), data.dim(axis))));
  });
}

Value arg_extreme(Value x, int axis, Reduction extreme, bool last) {
  return x.builder->generate(with(x.shape(), axis, 1), [&](CustomBuilder& nest, const Coords& at) {
    const auto element = [&](const Coords& k) { return nest.read(x, with(at, axis, k[0])); };
    const Scalar best = reduce_over(nest, {x.dim(axis)}, extreme, element);
    return reduce_over(nest, {x.dim(axis)}, last ? Reduction::max : Reduction::min, [&](const Coords& k) {
      const Scalar found = call(Fn::bit_or, call(Fn::equal, element(k), best), is_nan(element(k)));
      return where(found, nest.index(k[0]), nest.index(last ? 0 : x.dim(axis)));
    });
  });
}

Value cumulative(Value x, const Expr& axis, Reduction reduction, bool exclusive, bool reverse) {
  Builder& b = *x.builder;
  const Value rows = b.reshape(widen(x), around_axis(x.shape(), axis));
  const Value totals = b.add(op::Scan{reduction, exclusive, reverse}, {rows}, {rows.type()})[0];
  return cast(b.reshape(totals, x.shape()), x.dtype());
}

}  // namespace ingot::importer
