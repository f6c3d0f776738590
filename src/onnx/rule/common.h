// The words that rules are written in.
#pragma once

#include <algorithm>
#include <limits>
#include <span>

#include "onnx/rule/limits.h"
#include "onnx/rule/operators.h"

namespace ingot::importer {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// ---- Arithmetic that reads the same for a whole tensor (Value) and for one element in a nest (Scalar).

template <class... Rest>
Value call(Fn fn, Value first, Rest... rest) {
  return first.builder->map(fn, {first, rest...});
}
template <class... Rest>
Scalar call(Fn fn, Scalar first, Rest... rest) {
  return first.builder->apply(fn, {first, rest...});
}
/// A number with the type of `model`.
inline Value like(Value model, double number) { return model.builder->scalar(model.dtype(), number); }
inline Scalar like(Scalar model, double number) { return model.builder->constant(model.dtype, number); }
inline Value cast(Value x, DType to) { return x.dtype() == to ? x : x.builder->cast(x, to); }
inline Scalar cast(Scalar x, DType to) { return x.dtype == to ? x : x.builder->cast(x, to); }

template <class T>
T where(T condition, T if_true, T if_false) {
  return call(Fn::select, condition, if_true, if_false);
}
template <class T>
T is_nan(T x) {
  return call(Fn::bit_not, call(Fn::equal, x, x));
}
template <class T>
T is_negative(T x) {
  return call(Fn::less, x, like(x, 0));
}
template <class T>
T clamp(T x, double lowest, double highest) {
  return call(Fn::min, call(Fn::max, x, like(x, lowest)), like(x, highest));
}
/// log(1 + exp(x)), in a form that cannot overflow.
template <class T>
T softplus(T x) {
  return call(Fn::max, x, like(x, 0)) + call(Fn::log1p, call(Fn::exp, -call(Fn::abs, x)));
}

/// In the type that arithmetic on it is done in, for intermediate results that a narrow type could not hold.
Value widen(Value x);
/// An Expr as a tensor of rank 0.
Value to_value(Builder& b, const Expr& number, DType dtype = DType::i64);
/// An attribute's list as a vector of i64 or of floats.
Value list_constant(Builder& b, const Ints& numbers);
Value list_constant(Builder& b, const std::vector<double>& numbers, DType dtype = DType::f32);
Value filled(Builder& b, Shape shape, DType dtype, double number);
/// Adds input `input` if the node has it.
Value plus_optional(NodeContext& n, Value x, int input);

// ---- Shapes and coordinates

/// Elements [begin, end), or to the last.
Shape part(const Shape& list, int begin, int end = std::numeric_limits<int>::max());
Shape joined(Shape first, const Shape& second);
Shape with(Shape list, int axis, const Expr& element);
Shape without(Shape list, int axis);
Shape inserted(Shape list, int axis, const Expr& element);
/// begin, begin + 1, ..., end - 1.
Ints axes_between(int begin, int end);

/// A vector, reshaped so that it broadcasts along `axis` of a tensor of rank `rank`.
Value along(Value vector, int axis, int rank);
Value flatten(Value x);
Value move_axis(Value x, int from, int to);
/// The two last axes swapped.
Value transposed(Value x);
/// From [batch, spatial..., channels], and back.
inline Value channels_first(Value x) { return move_axis(x, x.rank() - 1, 1); }
inline Value channels_last(Value x) { return move_axis(x, 1, x.rank() - 1); }
/// With its first axis backwards.
Value reversed(Value x);
/// x[..., position, ...] without that axis.
Value pick(Value x, int axis, const Expr& position);
/// Joins tensors of one shape along a new axis.
Value stack(std::vector<Value> items, int axis);

// ---- Axes that may be known only when the model runs

/// Counts negative axes from the end, and requires all to be in range and different.
std::vector<Expr> normalised_axes(Builder& b, std::vector<Expr> axes, int rank);
/// `others`, with element axes[i] replaced by values[i].
Shape spread(const std::vector<Expr>& axes, const std::vector<Expr>& values, Shape others);
Shape drop_axes(const Shape& shape, const std::vector<Expr>& axes);
/// The product of the dimensions before the axis, its own, and the product of those after.
Shape around_axis(const Shape& shape, const Expr& axis);

// ---- Nests

/// A coordinate from the data, where a negative one counts from the end and one out of range is the run's error.
Expr wrapped_index(Scalar index, const Expr& extent);
/// A computed coordinate, which is moved into range without complaint.
Expr clamped_index(Scalar index, const Expr& extent);
Scalar real_index(NestBuilder& nest, const Expr& index, DType dtype);
/// Combines `term` over inner axes of these extents.
Scalar reduce_over(NestBuilder& nest, const Shape& extents, Reduction reduction,
                   const std::function<Scalar(const Coords&)>& term);

/// 0, 1, ..., count - 1 in i64.
Value iota(Builder& b, const Expr& count);
/// ONNX's GatherElements.
Value gather_elements(Value data, Value indices, int axis);
/// The i64 position of the first, or last, extreme along an axis, which stays with extent 1. NaN is the most extreme.
Value arg_extreme(Value x, int axis, Reduction extreme, bool last = false);
/// Running sums or products along an axis.
Value cumulative(Value x, const Expr& axis, Reduction reduction, bool exclusive = false, bool reverse = false);

}  // namespace ingot::importer
