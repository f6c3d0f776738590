#include "ir/functions.h"

#include <algorithm>
#include <array>

namespace ingot {
namespace {

struct FunctionRow {
  Fn fn;
  FnTraits traits;
};

constexpr auto kFunctions = [] {
  using enum FnTraits::Takes;
  using Row = FunctionRow;
  constexpr bool kExact = true, kRounds = false, kCostly = true;
  return std::array{
      Row{Fn::cast, {"cast", 1, anything, kExact}},
      Row{Fn::select, {"select", 3, anything, kExact}},
      Row{Fn::add, {"add", 2, anything, kRounds}},
      Row{Fn::subtract, {"subtract", 2, anything, kRounds}},
      Row{Fn::multiply, {"multiply", 2, anything, kRounds}},
      Row{Fn::divide, {"divide", 2, anything, kRounds}},
      Row{Fn::remainder, {"remainder", 2, anything, kExact}},
      Row{Fn::power, {"power", 2, anything, kRounds, kCostly}},
      Row{Fn::min, {"min", 2, anything, kExact}},
      Row{Fn::max, {"max", 2, anything, kExact}},
      Row{Fn::negate, {"negate", 1, anything, kExact}},
      Row{Fn::abs, {"abs", 1, anything, kExact}},
      Row{Fn::equal, {"equal", 2, anything, kExact}},
      Row{Fn::less, {"less", 2, anything, kExact}},
      Row{Fn::less_equal, {"less_equal", 2, anything, kExact}},
      Row{Fn::bit_and, {"bit_and", 2, integers_or_booleans, kExact}},
      Row{Fn::bit_or, {"bit_or", 2, integers_or_booleans, kExact}},
      Row{Fn::bit_xor, {"bit_xor", 2, integers_or_booleans, kExact}},
      Row{Fn::bit_not, {"bit_not", 1, integers_or_booleans, kExact}},
      Row{Fn::shift_left, {"shift_left", 2, integers, kExact}},
      Row{Fn::shift_right, {"shift_right", 2, integers, kExact}},
      Row{Fn::floor, {"floor", 1, floats, kExact}},
      Row{Fn::ceil, {"ceil", 1, floats, kExact}},
      Row{Fn::round, {"round", 1, floats, kExact}},
      Row{Fn::sqrt, {"sqrt", 1, floats, kRounds, kCostly}},
      Row{Fn::exp, {"exp", 1, floats, kRounds, kCostly}},
      Row{Fn::expm1, {"expm1", 1, floats, kRounds, kCostly}},
      Row{Fn::log, {"log", 1, floats, kRounds, kCostly}},
      Row{Fn::log1p, {"log1p", 1, floats, kRounds, kCostly}},
      Row{Fn::sin, {"sin", 1, floats, kRounds, kCostly}},
      Row{Fn::cos, {"cos", 1, floats, kRounds, kCostly}},
      Row{Fn::tan, {"tan", 1, floats, kRounds, kCostly}},
      Row{Fn::asin, {"asin", 1, floats, kRounds, kCostly}},
      Row{Fn::acos, {"acos", 1, floats, kRounds, kCostly}},
      Row{Fn::atan, {"atan", 1, floats, kRounds, kCostly}},
      Row{Fn::sinh, {"sinh", 1, floats, kRounds, kCostly}},
      Row{Fn::cosh, {"cosh", 1, floats, kRounds, kCostly}},
      Row{Fn::tanh, {"tanh", 1, floats, kRounds, kCostly}},
      Row{Fn::asinh, {"asinh", 1, floats, kRounds, kCostly}},
      Row{Fn::acosh, {"acosh", 1, floats, kRounds, kCostly}},
      Row{Fn::atanh, {"atanh", 1, floats, kRounds, kCostly}},
      Row{Fn::erf, {"erf", 1, floats, kRounds, kCostly}},
      Row{Fn::sigmoid, {"sigmoid", 1, floats, kRounds, kCostly}},
      Row{Fn::gelu, {"gelu", 1, floats, kRounds, kCostly}},
      Row{Fn::gelu_tanh, {"gelu_tanh", 1, floats, kRounds, kCostly}},
      Row{Fn::saturate, {"saturate", 1, floats, kRounds}},
  };
}();
static_assert(std::ranges::all_of(kFunctions, [](const FunctionRow& row) {
  return &row == &kFunctions[static_cast<std::size_t>(row.fn)];
}));

}  // namespace

bool is_known(Fn fn) { return static_cast<std::size_t>(fn) < kFunctions.size(); }
const FnTraits& traits(Fn fn) { return kFunctions.at(static_cast<std::size_t>(fn)).traits; }

}  // namespace ingot
