#include "onnx/rule/float_detours.h"

#include <algorithm>
#include <cmath>

namespace ingot::importer {
namespace {

struct Ratio {
  Expr numerator, denominator = 1;  ///< The denominator is never negative.
  /// A float rounds such a quotient. That cannot move it past an integer, but further arithmetic on it could.
  bool rounded = false;
};
using Ratios = std::optional<std::vector<Ratio>>;

class Detour {
 public:
  explicit Detour(Region& region) : region_(region) {}

  Ratios of(Value value) {
    const auto count = product(value.shape()).constant();
    if (!count || *count > Builder::kMaxDims || value.rank() > 1 || --budget_ < 0) return std::nullopt;
    if (const auto known = region_.builder().known(value)) {
      std::vector<Ratio> ratios;
      for (const Expr& element : *known) ratios.push_back({element});
      return ratios;
    }
    if (value.dtype() != DType::f32 && value.dtype() != DType::f64) return std::nullopt;
    if (const auto constant = region_.constant(value)) return of(*constant);
    if (value.as<op::Reshape>()) return of(value.input(0));
    const auto* map = value.as<op::Map>();
    if (!map || value.node().inputs.size() > 2) return std::nullopt;
    const Ratios a = of(value.input(0));
    const Ratios b = a && value.node().inputs.size() == 2 ? of(value.input(1)) : a;
    if (!b) return std::nullopt;
    std::vector<Ratio> results;
    for (std::int64_t i = 0; i < *count; ++i) {
      const auto result = apply(map->fn, (*a)[i % a->size()], (*b)[i % b->size()]);
      if (!result) return std::nullopt;
      numerators_.push_back(result->numerator);
      results.push_back(*result);
    }
    return results;
  }

  /// Floats hold integers exactly only up to 2^24.
  void require_exactness() {
    for (const Expr& numerator : numerators_) {
      region_.builder().require(less_equal(numerator, 1 << 24), "a size that is computed in floats is too large");
    }
  }

 private:
  /// Only short binary fractions, such as 2, 0.5 and 1.25, multiply exactly.
  static Ratios of(const Tensor& constant) {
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

  static std::optional<Ratio> apply(Fn fn, const Ratio& a, const Ratio& b) {
    if (fn == Fn::floor) return Ratio{a.numerator / a.denominator};
    if (fn == Fn::ceil) return Ratio{ceil_div(a.numerator, a.denominator)};
    if (fn == Fn::cast) return a;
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

  Region& region_;
  int budget_ = 24;  ///< Of nodes, which keeps import linear.
  std::vector<Expr> numerators_;
};

}  // namespace

std::optional<std::vector<Expr>> resolve_float_detour(Region& region, Value value) {
  const auto* map = value.as<op::Map>();
  if (!map || map->fn != Fn::cast || (value.dtype() != DType::i64 && value.dtype() != DType::i32)) return std::nullopt;
  Detour detour(region);
  const Ratios ratios = detour.of(value.input(0));
  if (!ratios) return std::nullopt;
  detour.require_exactness();
  std::vector<Expr> elements;
  for (const auto& [numerator, denominator, rounded] : *ratios) {
    elements.push_back(denominator == 1 ? numerator
                                        : max(numerator, 0) / denominator - max(-numerator, 0) / denominator);
  }
  return elements;
}

}  // namespace ingot::importer
