// Elementwise arithmetic, comparisons and logic.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

template <Fn fn>
Items unary(NodeContext& n) {
  return {call(fn, n.input(0))};
}

template <Fn fn>
Items binary(NodeContext& n) {
  return {call(fn, n.input(0), n.input(1))};
}

template <Fn fn>
Items swapped(NodeContext& n) {
  return {call(fn, n.input(1), n.input(0))};
}

Value combine(Fn fn, const std::vector<Value>& values) {
  Value result = values[0];
  for (std::size_t i = 1; i < values.size(); ++i) result = call(fn, result, values[i]);
  return result;
}

template <Fn fn>
Items variadic(NodeContext& n) {
  return {combine(fn, n.inputs())};
}

/// For functions of floats that ONNX allows on integers too.
template <Fn fn>
Items through_floats(NodeContext& n) {
  const Value x = n.input(0);
  return {is_float(x.dtype()) ? call(fn, x) : cast(call(fn, cast(x, DType::f64)), x.dtype())};
}

Items mean(NodeContext& n) {
  std::vector<Value> values = n.inputs();
  std::ranges::transform(values, values.begin(), widen);
  return {cast(combine(Fn::add, values) / n.input_count(), n.input(0).dtype())};
}

Items reciprocal(NodeContext& n) { return {like(n.input(0), 1) / n.input(0)}; }

Items power(NodeContext& n) {
  const Value base = n.input(0), exponent = n.input(1);
  DType working = base.dtype();
  if (exponent.dtype() != working) {
    working = !is_float(working) && is_float(exponent.dtype()) ? DType::f64 : compute_type(working);
  }
  return {cast(call(Fn::power, cast(base, working), cast(exponent, working)), base.dtype())};
}

Items modulo(NodeContext& n) {
  const Value divisor = n.input(1), rest = call(Fn::remainder, n.input(0), divisor);
  if (n.flag("fmod") || !is_signed(rest.dtype())) return {rest};
  const Value opposite = where(is_negative(divisor), call(Fn::less, like(rest, 0), rest), is_negative(rest));
  return {where(opposite, rest + divisor, rest)};
}

Items sign(NodeContext& n) {
  const Value x = n.input(0);
  const Value not_negative = where(call(Fn::less, like(x, 0), x), like(x, 1), x);  // Zero and NaN stay.
  return {is_signed(x.dtype()) ? where(is_negative(x), like(x, -1), not_negative) : not_negative};
}

Items clip(NodeContext& n) {
  Value x = n.input(0);
  const auto limit = [&](Fn fn, std::string_view attribute, int input) {
    if (n.has(attribute)) x = call(fn, x, like(x, n.get<double>(attribute)));
    if (n.has(input)) x = call(fn, x, n.scalar(input));
  };
  limit(Fn::max, "min", 1);
  limit(Fn::min, "max", 2);
  return {x};
}

Items bit_shift(NodeContext& n) {
  const bool left = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return {call(left ? Fn::shift_left : Fn::shift_right, n.input(0), n.input(1))};
}

Items is_inf(NodeContext& n) {
  const Value x = widen(n.input(0));
  Value found = filled(n.b, x.shape(), DType::boolean, 0);
  if (n.flag("detect_positive", true)) found = call(Fn::equal, x, like(x, kInfinity));
  if (n.flag("detect_negative", true)) found = call(Fn::bit_or, found, call(Fn::equal, x, like(x, -kInfinity)));
  return {found};
}

}  // namespace

Operators arithmetic_operators() {
  return {
      {"Abs", unary<Fn::abs>},
      {"Acos", unary<Fn::acos>},
      {"Acosh", unary<Fn::acosh>},
      {"Add", binary<Fn::add>},
      {"And", binary<Fn::bit_and>},
      {"Asin", unary<Fn::asin>},
      {"Asinh", unary<Fn::asinh>},
      {"Atan", unary<Fn::atan>},
      {"Atanh", unary<Fn::atanh>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary<Fn::bit_and>},
      {"BitwiseNot", unary<Fn::bit_not>},
      {"BitwiseOr", binary<Fn::bit_or>},
      {"BitwiseXor", binary<Fn::bit_xor>},
      {"Ceil", unary<Fn::ceil>},
      {"Clip", clip},
      {"Cos", unary<Fn::cos>},
      {"Cosh", unary<Fn::cosh>},
      {"Div", binary<Fn::divide>, "Integer division by zero, which ONNX leaves undefined, gives zero as in NumPy."},
      {"Equal", binary<Fn::equal>},
      {"Erf", through_floats<Fn::erf>},
      {"Exp", unary<Fn::exp>},
      {"Floor", unary<Fn::floor>},
      {"Greater", swapped<Fn::less>},
      {"GreaterOrEqual", swapped<Fn::less_equal>},
      {"IsInf", is_inf},
      {"IsNaN", [](NodeContext& n) -> Items { return {is_nan(n.input(0))}; }},
      {"Less", binary<Fn::less>},
      {"LessOrEqual", binary<Fn::less_equal>},
      {"Log", unary<Fn::log>},
      {"Max", variadic<Fn::max>},
      {"Mean", mean},
      {"Min", variadic<Fn::min>},
      {"Mod", modulo},
      {"Mul", binary<Fn::multiply>},
      {"Neg", unary<Fn::negate>},
      {"Not", unary<Fn::bit_not>},
      {"Or", binary<Fn::bit_or>},
      {"Pow", power},
      {"Reciprocal", reciprocal},
      {"Round", unary<Fn::round>},
      {"Sigmoid", unary<Fn::sigmoid>},
      {"Sign", sign},
      {"Sin", unary<Fn::sin>},
      {"Sinh", unary<Fn::sinh>},
      {"Sqrt", unary<Fn::sqrt>},
      {"Sub", binary<Fn::subtract>},
      {"Sum", variadic<Fn::add>},
      {"Tan", unary<Fn::tan>},
      {"Tanh", unary<Fn::tanh>},
      {"Where", [](NodeContext& n) -> Items { return {where(n.input(0), n.input(1), n.input(2))}; }},
      {"Xor", binary<Fn::bit_xor>},
  };
}

}  // namespace ingot::importer
