// Only rewrites that give the same bits, signs of zeros aside, or that replace a power by what its author meant.
#include <cmath>

#include "ir/scalar.h"
#include "passes/constants.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

/// Multiplying by these is exact.
bool is_power_of_two(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent) < 12;
}

/// Whether every value of `from` is one of `to`.
bool holds(DType to, DType from) {
  if (from == DType::boolean) return is_real(to) || size_of(to) > 1;
  if (size_of(to) <= size_of(from)) return false;
  return is_float(to) ? size_of(to) >= 4 : !is_float(from) && (is_signed(to) || !is_signed(from));
}

Replacement tidy_cast(Value cast) {
  const Value x = cast.input(0);
  if (x.dtype() == cast.dtype()) return x;
  if (!is_map(x, Fn::cast) || !holds(x.dtype(), x.input(0).dtype())) return std::nullopt;
  const Value source = x.input(0);
  // Integers wrap where floats saturate.
  const bool same_rule = is_float(source.dtype()) == is_float(x.dtype()) || source.dtype() == DType::boolean;
  if (!same_rule && source.dtype() != cast.dtype()) return std::nullopt;
  return cast.builder->cast(source, cast.dtype());
}

Replacement tidy_select(Value select) {
  const Value condition = select.input(0), yes = select.input(1), no = select.input(2);
  if (const auto known = uniform(condition)) return *known != 0 ? yes : no;
  if (yes == no) return yes;
  if (is_map(condition, Fn::bit_not)) return remapped(select, {condition.input(0), no, yes});
  return std::nullopt;
}

Replacement tidy_power(Value x, double exponent) {
  Builder& builder = *x.builder;
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (!is_real(x.dtype())) return std::nullopt;
  if (exponent == 3) return x * x * x;
  if (exponent == 0.5) return builder.map(Fn::sqrt, {x});
  if (exponent == -0.5) return builder.scalar(x.dtype(), 1) / builder.map(Fn::sqrt, {x});
  if (exponent == -1) return builder.scalar(x.dtype(), 1) / x;
  return std::nullopt;
}

Replacement tidy_scale(Value x, double factor) {
  const auto inner = is_map(x, Fn::multiply) ? uniform(x.input(1)) : std::nullopt;
  if (!inner || !(is_power_of_two(*inner) || is_power_of_two(factor))) return std::nullopt;
  const double both = *inner * factor;
  if (to_double(to_number(both, x.dtype()), x.dtype()) != both) return std::nullopt;
  return x.input(0) * both;
}

/// A sum that is divided by its number of terms.
Replacement as_mean(Value sum, double divisor, const Sweep& sweep) {
  const auto* reduce = sum.as<op::Reduce>();
  if (!reduce || reduce->mean || reduce->reduction != Reduction::sum || sweep.is_shared(sum)) return std::nullopt;
  Expr count = 1;
  for (const std::int64_t axis : reduce->axes) count = count * sum.input(0).shape()[axis];
  const double tolerance = sum.dtype() == DType::f64 ? 1e-15 : 1e-7;
  if (!count.constant() || std::abs(static_cast<double>(count.offset()) / divisor - 1) > tolerance) return std::nullopt;
  return sum.builder->reduce(sum.input(0), {Reduction::sum, reduce->axes, true});
}

/// `fn` of `x` and a constant that is `number` throughout.
Replacement tidy_with_constant(Fn fn, Value x, Value constant, double number, const Sweep& sweep) {
  const bool real = is_real(x.dtype()), boolean = x.dtype() == DType::boolean;
  switch (fn) {
    case Fn::add:
    case Fn::subtract:
      return number == 0 ? Replacement(x) : std::nullopt;
    case Fn::multiply:
      if (number == 1) return x;
      if (!real || number == 0) return std::nullopt;
      if (const Replacement mean = as_mean(x, 1 / number, sweep)) return mean;
      return tidy_scale(x, number);
    case Fn::divide:
      if (number == 1) return x;
      if (!real || number == 0) return std::nullopt;
      return is_power_of_two(number) ? x * (1 / number) : as_mean(x, number, sweep);
    case Fn::power:
      return tidy_power(x, number);
    case Fn::bit_and:
    case Fn::bit_or:
      if (!boolean) return std::nullopt;
      return (number != 0) == (fn == Fn::bit_and) ? x : constant;
    default:
      return std::nullopt;
  }
}

/// The result may be smaller than `map`, and stand for it by broadcasting.
Replacement tidy_map(Value map, const Sweep& sweep) {
  std::vector<Value> inputs = inputs_of(map);
  for (Value& input : inputs) input = unstretched(input);
  if (inputs != inputs_of(map)) return remapped(map, inputs);

  const Fn fn = map.as<op::Map>()->fn;
  if (fn == Fn::cast) return tidy_cast(map);
  if (fn == Fn::select) return tidy_select(map);
  if (fn == Fn::bit_not) return is_map(inputs[0], fn) ? Replacement(inputs[0].input(0)) : std::nullopt;
  if (inputs.size() != 2) return std::nullopt;
  const bool commutes = fn == Fn::add || fn == Fn::multiply || fn == Fn::bit_and || fn == Fn::bit_or;
  if (commutes && is_constant(inputs[0]) && !is_constant(inputs[1])) return remapped(map, {inputs[1], inputs[0]});
  const auto number = uniform(inputs[1]);
  return number ? tidy_with_constant(fn, inputs[0], inputs[1], *number, sweep) : std::nullopt;
}

}  // namespace

Replacement tidy_arithmetic(Value value, const Sweep& sweep) {
  const Replacement tidied = value.as<op::Map>() ? tidy_map(value, sweep) : std::nullopt;
  return tidied ? Replacement(stretched(*tidied, value.shape())) : std::nullopt;
}

}  // namespace ingot::passes
