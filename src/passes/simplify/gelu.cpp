// GELU is x * (1 + f(p(x))) / 2, where f is erf or tanh and p a polynomial. Matching coefficients and not shapes of
// trees finds it however the terms are arranged.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/match.h"
#include "passes/simplify/products.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

/// Coefficients, from the constant up.
using Cubic = std::array<double, 4>;
constexpr int kDeepest = 6;

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

std::optional<Cubic> polynomial(Value value, Value x, int depth = 0) {
  if (value == x) return Cubic{0, 1};
  if (const auto number = uniform(value)) return Cubic{*number};
  const bool adds = is_map(value, Fn::add), divides = is_map(value, Fn::divide);
  if (depth == kDeepest || !(adds || divides || is_map(value, Fn::multiply))) return std::nullopt;
  const auto a = polynomial(value.input(0), x, depth + 1);
  auto b = a ? polynomial(value.input(1), x, depth + 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (divides) return uniform(value.input(1)) ? multiply(*a, {1 / (*b)[0]}) : std::nullopt;
  if (!adds) return multiply(*a, *b);
  std::ranges::transform(*a, *b, b->begin(), std::plus());
  return b;
}

/// The erf or tanh in a + a * f.
std::optional<Value> curve_in(Value sum) {
  if (!is_map(sum, Fn::add)) return std::nullopt;
  const Value term = sum.input(0), curve = is_map(term, Fn::multiply) ? term.input(0) : term;
  return is_map(curve, Fn::erf) || is_map(curve, Fn::tanh) ? std::optional(curve) : std::nullopt;
}

bool is_gelu_curve(Value curve, Value x) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Cubic expected =
      is_map(curve, Fn::erf) ? Cubic{0, 1 / std::numbers::sqrt2} : Cubic{0, slope, 0, 0.044715 * slope};
  const auto found = polynomial(curve.input(0), x);
  return found && std::ranges::equal(*found, expected, [&](double a, double b) { return is_about(a, b, x.dtype()); });
}

}  // namespace

Replacement recognise_gelu(Value value, const Sweep& /*sweep*/) {
  for (const auto& [gate, rest] : factorings(value)) {
    const std::optional<Value> curve = gate.divides ? std::nullopt : curve_in(gate.value);
    const auto line = curve ? polynomial(gate.value, *curve) : std::nullopt;
    if (!line || *line != Cubic{(*line)[0], (*line)[0]}) continue;
    for (auto [x, others] : factorings(rest)) {
      if (!is_gelu_curve(*curve, x.value)) continue;
      const Value gelu = value.builder->map(is_map(*curve, Fn::erf) ? Fn::gelu : Fn::gelu_tanh, {x.value});
      // Constants go first, so that the half meets the two.
      std::ranges::stable_partition(others, [](const Factor& factor) { return uniform(factor.value).has_value(); });
      return stretched(times(gelu * (2 * (*line)[0]), others), value.shape());
    }
  }
  return std::nullopt;
}

}  // namespace ingot::passes
