#include "tune/tuning_sizes.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ingot {
namespace {

// Ratios of the amount of work. Within the first, one choice serves; within the second, two do.
constexpr double kNear = 2, kFar = 16;

Bindings end_of_profile(const Plan& plan, Bindings values, std::int64_t Interval::* end) {
  for (const Type& input : plan.inputs) {
    for (const Expr& extent : input.shape) {
      const Atom* symbol = extent.atom();
      if (symbol == nullptr || symbol->range.max == Interval().max || !values.contains(symbol->id)) continue;
      values[symbol->id] = std::max<std::int64_t>(symbol->range.*end, 1);
    }
  }
  return values;
}

double ratio_between(const Bindings& a, const Bindings& b) {
  double ratio = 1;
  for (const auto& [id, value] : a) {
    const auto [low, high] = std::minmax(value, b.at(id));
    ratio *= static_cast<double>(high) / static_cast<double>(std::max<std::int64_t>(low, 1));
  }
  return ratio;
}

// A power of two where one lies between, as the size that users and the model's checks are likeliest to want.
Bindings between(Bindings a, const Bindings& b) {
  for (auto& [id, value] : a) {
    const std::int64_t low = std::min(value, b.at(id));
    const double mean = std::sqrt(static_cast<double>(value) * static_cast<double>(b.at(id)));
    value = std::max(low, static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(mean))));
  }
  return a;
}

}  // namespace

std::int64_t value_or_guess(const Atom& symbol, const Bindings& values) {
  constexpr std::int64_t kGuess = 64;
  const auto known = values.find(symbol.id);
  return std::clamp(known != values.end() ? known->second : kGuess, symbol.range.min, symbol.range.max);
}

bool checks_hold(const Plan& plan, const Bindings& values) {
  return std::ranges::all_of(plan.checks, [&](const Check& check) {
    return check.condition.substitute([&](const Atom& atom) { return Expr(value_or_guess(atom, values)); }) != 0;
  });
}

std::optional<Bindings> size_within(const Expr& condition, Bindings values) {
  const auto holds = [&] {
    return condition.substitute([&](const Atom& atom) { return Expr(value_or_guess(atom, values)); }) != 0;
  };
  if (holds()) return values;
  condition.for_each_leaf([&](const Atom& atom) { values[atom.id] = std::max<std::int64_t>(atom.range.min, 1); });
  return holds() ? std::optional(values) : std::nullopt;
}

std::vector<Bindings> further_sizes(const Plan& plan, const Bindings& typical) {
  constexpr double kBeyondAnyMemory = 1e6;
  std::vector<Bindings> sizes;
  for (const auto end : {&Interval::min, &Interval::max}) {
    const Bindings last = end_of_profile(plan, typical, end);
    const double ratio = ratio_between(typical, last);
    if (end == &Interval::max && ratio > kBeyondAnyMemory) continue;
    if (ratio >= kNear) sizes.push_back(last);
    if (ratio > kFar) sizes.push_back(between(typical, last));
  }
  return sizes;
}

}  // namespace ingot
