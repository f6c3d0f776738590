// Reductions, and running sums and products.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// The axes of one Reduce node, which may be known only when the model runs.
class Reducer {
 public:
  explicit Reducer(NodeContext& n) : b_(n.b), keep_(n.flag("keepdims", true)) {
    const int rank = n.input(0).rank();
    axes_ = n.argument("axes", 1).value_or(Shape{});
    if (!n.flag("noop_with_empty_axes") && axes_.empty()) axes_ = to_shape(axes_between(0, rank));
    axes_ = normalised_axes(b_, axes_, rank);
  }

  /// Keeps the reduced axes.
  Value operator()(Value x, Reduction reduction, bool mean = false) const {
    if (axes_.empty()) return x;
    if (std::ranges::all_of(axes_, [](const Expr& axis) { return axis.constant().has_value(); })) {
      Ints axes = evaluate(axes_, {});
      std::ranges::sort(axes);
      return b_.reduce(x, {reduction, axes, mean});
    }
    // Each axis is both parallel and reduced, with an extent of 1 on the side where it does not belong.
    const Shape reduced = spread(axes_, Shape(axes_.size(), 1), Shape(x.rank(), 0));
    Shape outer, inner;
    for (int axis = 0; axis < x.rank(); ++axis) {
      outer.push_back(select(equal(reduced[axis], 0), x.dim(axis), 1));
      inner.push_back(select(equal(reduced[axis], 0), 1, x.dim(axis)));
    }
    return b_.generate(outer, [&](CustomBuilder& nest, const Coords& at) {
      const Scalar result = reduce_over(nest, inner, reduction, [&](Coords k) {
        for (int axis = 0; axis < x.rank(); ++axis) k[axis] = k[axis] + at[axis];
        return cast(nest.read(x, k), compute_type(x.dtype()));
      });
      return cast(mean ? result / real_index(nest, product(inner), result.dtype) : result, x.dtype());
    });
  }

  Value finish(Value x) const { return keep_ ? x : b_.reshape(x, drop_axes(x.shape(), axes_)); }

 private:
  Builder& b_;
  bool keep_;
  std::vector<Expr> axes_;
};

template <Value (*function)(const Reducer&, Value)>
Items reduction(NodeContext& n) {
  const Reducer reducer(n);
  return {cast(reducer.finish(function(reducer, n.input(0))), n.input(0).dtype())};
}

Value as_real(Value x) { return is_float(x.dtype()) ? widen(x) : cast(x, DType::f64); }

template <Reduction kind>
Value plain(const Reducer& reduce, Value x) {
  return reduce(x.dtype() == DType::boolean ? cast(x, DType::u8) : x, kind);
}

Value mean(const Reducer& reduce, Value x) { return reduce(x, Reduction::sum, true); }

Value l1(const Reducer& reduce, Value x) { return reduce(call(Fn::abs, x), Reduction::sum); }

Value sum_square(const Reducer& reduce, Value x) { return reduce(widen(x) * widen(x), Reduction::sum); }

Value l2(const Reducer& reduce, Value x) { return call(Fn::sqrt, sum_square(reduce, as_real(x))); }

Value log_sum(const Reducer& reduce, Value x) { return call(Fn::log, reduce(as_real(x), Reduction::sum)); }

/// The largest element is taken out first, so that exp cannot overflow.
Value log_sum_exp(const Reducer& reduce, Value x) {
  x = as_real(x);
  const Value largest = reduce(x, Reduction::max);
  const Value shift = where(call(Fn::less, call(Fn::abs, largest), like(x, kInfinity)), largest, like(x, 0));
  return log_sum(reduce, call(Fn::exp, x - shift)) + shift;
}

template <Reduction extreme>
Items arg(NodeContext& n) {
  const Value x = n.input(0);
  const int axis = n.axis(0, x.rank());
  const Value positions = arg_extreme(x, axis, extreme, n.flag("select_last_index"));
  return {n.flag("keepdims", true) ? positions : n.b.reshape(positions, without(x.shape(), axis))};
}

template <Reduction kind>
Items running(NodeContext& n) {
  const Expr axis = normalised_axes(n.b, {n.expr(1)}, n.input(0).rank())[0];
  return {cumulative(n.input(0), axis, kind, n.flag("exclusive"), n.flag("reverse"))};
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", arg<Reduction::max>},
      {"ArgMin", arg<Reduction::min>},
      {"CumProd", running<Reduction::product>},
      {"CumSum", running<Reduction::sum>},
      {"ReduceL1", reduction<l1>},
      {"ReduceL2", reduction<l2>},
      {"ReduceLogSum", reduction<log_sum>},
      {"ReduceLogSumExp", reduction<log_sum_exp>},
      {"ReduceMax", reduction<plain<Reduction::max>>},
      {"ReduceMean", reduction<mean>},
      {"ReduceMin", reduction<plain<Reduction::min>>},
      {"ReduceProd", reduction<plain<Reduction::product>>},
      {"ReduceSum", reduction<plain<Reduction::sum>>},
      {"ReduceSumSquare", reduction<sum_square>},
  };
}

}  // namespace ingot::importer
