#include "passes/simplify/products.h"

#include "passes/match.h"

namespace ingot::passes {
namespace {

constexpr int kDeepestProduct = 3;

void collect(Factor factor, std::vector<Factor> others, int depth, std::vector<Factoring>& found) {
  found.push_back({factor, others});
  const bool divides = is_map(factor.value, Fn::divide);
  if (depth == kDeepestProduct || factor.divides || !(divides || is_map(factor.value, Fn::multiply))) return;
  const Factor left{factor.value.input(0)}, right{factor.value.input(1), divides};
  others.push_back(right);
  collect(left, others, depth + 1, found);
  others.back() = left;
  collect(right, others, depth + 1, found);
}

}  // namespace

std::vector<Factoring> factorings(Value product) {
  std::vector<Factoring> found;
  if (is_real(product.dtype()) && (is_map(product, Fn::multiply) || is_map(product, Fn::divide))) {
    collect({product}, {}, 0, found);
  }
  return found;
}

std::vector<Factoring> factorings(const std::vector<Factor>& factors) {
  std::vector<Factoring> found;
  for (std::ptrdiff_t i = 0; i < std::ssize(factors); ++i) {
    std::vector<Factor> others = factors;
    others.erase(others.begin() + i);
    collect(factors[i], std::move(others), 1, found);
  }
  std::erase_if(found, [](const Factoring& factoring) { return factoring.chosen.divides; });
  return found;
}

Value times(Value value, const std::vector<Factor>& factors) {
  for (const Factor& factor : factors) {
    if (uniform(factor.value) != 1) value = factor.divides ? value / factor.value : value * factor.value;
  }
  return value;
}

}  // namespace ingot::passes
