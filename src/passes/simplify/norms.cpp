// Norms and softmaxes that a model spells out.
#include "passes/match.h"
#include "passes/simplify/products.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

/// What `value` is the reduction of, over `axes`.
std::optional<Value> reduced(Value value, Reduction reduction, const Ints& axes, bool mean = false) {
  const auto* reduce = value.as<op::Reduce>();
  if (!reduce || reduce->reduction != reduction || reduce->mean != mean || reduce->axes != axes) return std::nullopt;
  return value.input(0);
}

std::optional<Value> averaged(Value value, const Ints& axes) { return reduced(value, Reduction::sum, axes, true); }

std::optional<Value> squared(std::optional<Value> value) {
  if (!value || !is_map(*value, Fn::multiply) || value->input(0) != value->input(1)) return std::nullopt;
  return value->input(0);
}

/// The x of x - mean(x).
std::optional<Value> centred(Value value, const Ints& axes) {
  if (!is_map(value, Fn::subtract) || averaged(value.input(1), axes) != value.input(0)) return std::nullopt;
  return value.input(0);
}

/// The square root that a Norm of `x` divides by.
struct Deviation {
  Value x;
  op::Norm norm;

  bool has_numerator(Value value) const { return norm.centred ? centred(value, norm.axes) == x : value == x; }
};

std::optional<Deviation> from_variance(Value variance, double epsilon) {
  if (is_map(variance, Fn::max) && uniform(variance.input(1)) == 0) variance = variance.input(0);
  const bool is_difference = is_map(variance, Fn::subtract);
  const Value mean_square = is_difference ? variance.input(0) : variance;
  if (!mean_square.as<op::Reduce>()) return std::nullopt;
  const Ints& axes = mean_square.as<op::Reduce>()->axes;
  const std::optional<Value> x = squared(averaged(mean_square, axes));
  if (!x) return std::nullopt;
  if (!is_difference) return Deviation{centred(*x, axes).value_or(*x), {axes, epsilon, centred(*x, axes).has_value()}};
  const std::optional<Value> mean = squared(variance.input(1));
  return mean && averaged(*mean, axes) == x ? std::optional(Deviation{*x, {axes, epsilon, true}}) : std::nullopt;
}

std::optional<Deviation> deviation_of(const Factor& factor) {
  if (!factor.divides || !is_map(factor.value, Fn::sqrt)) return std::nullopt;
  const Value sum = factor.value.input(0);
  const auto epsilon = is_map(sum, Fn::add) ? uniform(sum.input(1)) : std::nullopt;
  return from_variance(epsilon ? sum.input(0) : sum, epsilon.value_or(0));
}

Replacement norm_in_product(Value product) {
  for (const Factoring& outer : factorings(product)) {
    const auto deviation = deviation_of(outer.chosen);
    if (!deviation) continue;
    for (const auto& [numerator, others] : factorings(outer.others)) {
      if (!deviation->has_numerator(numerator.value)) continue;
      return times(product.builder->norm(deviation->x, deviation->norm), others);
    }
  }
  return std::nullopt;
}

/// TensorFlow's x * scale + (bias - mean * scale).
Replacement norm_in_sum(Value sum) {
  for (const auto& [scaled, shift] : either_order(sum)) {
    if (!is_map(scaled, Fn::multiply) || !is_map(shift, Fn::subtract) || !is_map(shift.input(1), Fn::multiply))
      continue;
    for (const auto& [x, scale] : either_order(scaled)) {
      for (const auto& [mean, same_scale] : either_order(shift.input(1))) {
        if (scale != same_scale || !mean.as<op::Reduce>() || mean.input(0) != x) continue;
        if (const Replacement norm = norm_in_product((x - mean) * scale)) return *norm + shift.input(0);
      }
    }
  }
  return std::nullopt;
}

/// `x` without the subtraction of its largest element, which a Softmax does itself.
Value unshifted(Value x, const Ints& axes) {
  return is_map(x, Fn::subtract) && reduced(x.input(1), Reduction::max, axes) == x.input(0) ? x.input(0) : x;
}

}  // namespace

Replacement recognise_norm(Value value, const Sweep& /*sweep*/) {
  return is_map(value, Fn::add) ? norm_in_sum(value) : norm_in_product(value);
}

Replacement recognise_softmax(Value value, const Sweep& /*sweep*/) {
  if (const auto* softmax = value.as<op::Softmax>()) {
    const Value x = unshifted(value.input(0), {softmax->axis});
    return x == value.input(0) ? std::nullopt : Replacement(value.builder->softmax(x, *softmax));
  }
  for (const Factoring& outer : factorings(value)) {
    const auto* sum = outer.chosen.value.as<op::Reduce>();
    if (!outer.chosen.divides || !sum || sum->axes.size() != 1) continue;
    const std::optional<Value> terms = reduced(outer.chosen.value, Reduction::sum, sum->axes);
    if (!terms || !is_map(*terms, Fn::exp)) continue;
    for (const auto& [numerator, others] : factorings(outer.others)) {
      if (numerator.value != terms) continue;
      const op::Softmax softmax{static_cast<int>(sum->axes[0])};
      return times(value.builder->softmax(unshifted(terms->input(0), sum->axes), softmax), others);
    }
  }
  return std::nullopt;
}

}  // namespace ingot::passes
