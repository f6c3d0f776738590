#include "onnx/rule/ratios.h"

#include <algorithm>
#include <cmath>

#include "ir/fold_dims.h"
#include "onnx/rule/region.h"

namespace ingot::importer {
namespace {

/// Only short binary fractions, such as 2, 0.5 and 1.25, multiply exactly.
std::optional<std::vector<Ratio>> ratios_of(const Tensor& constant) {
  constexpr std::int64_t kFinest = 64;
  std::vector<Ratio> ratios;
  const Tensor wide = constant.to(DType::f64);
  for (const double number : wide.values<double>()) {
    std::int64_t denominator = 1;
    const auto scaled = [&] { return number * static_cast<double>(denominator); };
    while (denominator <= kFinest && scaled() != std::floor(scaled())) denominator *= 2;
    if (denominator > kFinest || std::abs(number) > 1 << 16) return std::nullopt;
    ratios.push_back({static_cast<std::int64_t>(scaled()), denominator});
  }
  return ratios;
}

std::optional<Ratio> combined(Fn fn, const Ratio& a, const Ratio& b) {
  if (fn == Fn::floor) return Ratio{a.numerator / a.denominator};
  if (fn == Fn::ceil) return Ratio{ceil_div(a.numerator, a.denominator)};
  if (fn == Fn::cast) return a;
  if (fn == Fn::negate) return Ratio{-a.numerator, a.denominator, a.rounded};
  if (a.rounded || b.rounded) return std::nullopt;
  const Expr left = a.numerator * b.denominator, right = b.numerator * a.denominator;
  const Expr common = a.denominator * b.denominator;
  switch (fn) {
    case Fn::add:
      return Ratio{left + right, common};
    case Fn::subtract:
      return Ratio{left - right, common};
    case Fn::min:
      return Ratio{min(left, right), common};
    case Fn::max:
      return Ratio{max(left, right), common};
    case Fn::multiply:
      return Ratio{a.numerator * b.numerator, common};
    case Fn::divide: {
      if (right.range().min < 0 || right == 0) return std::nullopt;
      const auto divisor = right.constant();
      return Ratio{left, right, !divisor || (*divisor & (*divisor - 1)) != 0};
    }
    default:
      return std::nullopt;
  }
}

}  // namespace

Ratios::Elements Ratios::of(Value value, int depth) {
  constexpr int kDeepest = 200;
  if (depth > kDeepest) return std::nullopt;
  if (!known_.contains(value.id)) known_[value.id] = work_out(value, depth);
  return known_[value.id];
}

Ratios::Elements Ratios::work_out(Value value, int depth) {
  if (product(value.shape()).constant().value_or(INT64_MAX) > Builder::kMaxDims) return std::nullopt;
  std::vector<Ratio> results;
  if (const auto known = region_.builder().known(value)) {
    for (const Expr& element : *known) results.push_back({element});
    return results;
  }
  if (value.dtype() != DType::f32 && value.dtype() != DType::f64) return std::nullopt;
  if (const auto constant = region_.constant(value)) return ratios_of(*constant);
  const Node node = value.node();
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map ? node.inputs.size() > 2 : !is_view(node.op) && !is<op::Concat, op::Gather>(node.op)) return std::nullopt;

  // To move ratios about is to move their places in one list.
  std::vector<Ratio> all;
  std::vector<Known> places;
  for (const ValueId id : node.inputs) {
    const Value input{value.builder, id};
    const Elements elements = of(input, depth + 1);
    if (!elements) return std::nullopt;
    const bool are_indices = is<op::Gather>(node.op) && !places.empty();
    places.push_back({input.type()});
    for (const Ratio& ratio : *elements) {
      places.back().values.push_back(are_indices ? ratio.numerator : std::ssize(all));
      all.push_back(ratio);
    }
  }
  const auto first = map ? fold_elements(op::Broadcast{}, {places.front()}, value.type())
                         : fold_elements(node.op, places, value.type());
  const auto second = map ? fold_elements(op::Broadcast{}, {places.back()}, value.type()) : first;
  if (!first || !second) return std::nullopt;
  for (std::size_t i = 0; i < first->size(); ++i) {
    const auto result = combined(map ? map->fn : Fn::cast, all[(*first)[i].offset()], all[(*second)[i].offset()]);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

std::optional<std::vector<Expr>> Ratios::integers(Value value) {
  const auto* map = value.as<op::Map>();
  if (!map || map->fn != Fn::cast || (value.dtype() != DType::i64 && value.dtype() != DType::i32)) return std::nullopt;
  const Elements ratios = of(value.input(0), 0);
  if (!ratios) return std::nullopt;
  std::vector<Expr> elements;
  for (const auto& [numerator, denominator, rounded] : *ratios) {
    elements.push_back(denominator == 1 ? numerator
                                        : max(numerator, 0) / denominator - max(-numerator, 0) / denominator);
  }
  return elements;
}

}  // namespace ingot::importer
