// Causal masks, however they are spelled, as the one number that they amount to, or one for each sequence. They are
// then never stored.
#include <algorithm>

#include "ir/scalar.h"
#include "ir/views.h"
#include "passes/constants.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"
#include "passes/target/target.h"

namespace ingot {
namespace passes {
namespace {

/// Beside a key that is seen, one with this bias has no weight. FP16's lowest value counts.
constexpr double kHiding = -6e4;

/// An element that is one of two numbers, by a condition on its position.
struct Choice {
  Expr condition = 1;
  Number yes, no;
};
using Choices = std::optional<Choice>;

/// `change` of the numbers that some elements have together, if they all hang on one condition.
Choices combined(std::vector<Choices> args, const std::function<Number(std::span<const Number>)>& change) {
  Expr condition = 1;
  std::vector<Number> yes, no;
  for (Choices& arg : args) {
    if (!arg) return std::nullopt;
    if (condition == 1) condition = arg->condition;
    if (arg->condition != 1 && arg->condition != condition) {
      if (arg->condition != negate(condition)) return std::nullopt;
      std::swap(arg->yes, arg->no);
    }
    yes.push_back(arg->yes);
    no.push_back(arg->no);
  }
  return Choice{condition, change(yes), change(no)};
}

Choice truth_of(const Expr& condition) {
  if (const auto known = condition.constant()) return {1, {.integer = *known}, {.integer = *known}};
  return {condition, {.integer = 1}, {.integer = 0}};
}

class ChoiceFinder {
 public:
  explicit ChoiceFinder(const StandIn& stand_in) : stand_in_(stand_in) {}

  Choices of(Value value, const Coords& at) {
    if (--nodes_left_ < 0) return std::nullopt;
    if (const auto number = uniform(value)) {
      const Number same = to_number(*number, value.dtype());
      return Choice{1, same, same};
    }
    if (const auto formula = value.dtype() == DType::boolean ? formula_of(value, at, stand_in_) : std::nullopt)
      return truth_of(*formula);
    const Op& op = value.node().op;
    if (is_view(op)) return of(value.input(0), source_of(op, value.input(0).shape(), value.shape(), at));
    if (const auto* custom = value.as<op::Custom>()) return of_nest(custom->nest, value, at);
    if (!value.as<op::Map>() || is_map(value, Fn::saturate)) return std::nullopt;
    std::vector<Choices> args;
    for (const Value input : inputs_of(value))
      args.push_back(of(input, broadcast_source(input.shape(), value.shape(), at)));
    return combined(args, [&](std::span<const Number> numbers) {
      return apply(value.as<op::Map>()->fn, inputs_of(value).back().dtype(), value.dtype(), numbers);
    });
  }

 private:
  /// Such as Trilu's.
  Choices of_nest(const Nest& nest, Value value, const Coords& at) {
    if (nest.stages.size() != 1 || !nest.stages[0].axes.empty() || extents_of(nest.axes) != value.shape()) return {};
    const auto placed = [&](Coords exprs) {
      for (Expr& expr : exprs) expr = expr.substitute(nest.axes, at);
      return exprs;
    };
    std::vector<Choices> values;
    for (const Instruction& step : nest.code) {
      std::vector<Choices> args;
      for (const int arg : step.args) args.push_back(values[arg]);
      Choices& next = values.emplace_back();
      if (step.opcode == Opcode::constant) {
        next = Choice{1, {.integer = step.bits}, {.integer = step.bits}};
      } else if (step.opcode == Opcode::index && step.at[0].range() == Interval{0, 1}) {
        next = truth_of(placed(step.at)[0]);
      } else if (step.opcode == Opcode::load) {
        next = combined({truth_of(placed({step.guard})[0]), of(value.input(step.slot), placed(step.at))},
                        [](std::span<const Number> both) { return both[0].integer != 0 ? both[1] : Number{}; });
      } else if (step.opcode == Opcode::apply) {
        next = combined(args, [&](std::span<const Number> numbers) {
          return apply(step.fn, nest.code[step.args.back()].dtype, step.dtype, numbers);
        });
      } else {
        const bool fills =
            step.opcode == Opcode::store && &step == &nest.code.back() && step.guard == 1 && placed(step.at) == at;
        return fills ? args[0] : std::nullopt;
      }
    }
    return std::nullopt;
  }

  const StandIn& stand_in_;
  int nodes_left_ = 32;
};

/// Whether a stored matrix hides exactly the keys past the horizon.
bool is_causal(const Tensor& stored, std::int64_t horizon) {
  const Tensor matrix = stored.to(DType::f32);
  const std::int64_t keys = matrix.shape().back();
  for (std::int64_t at = 0; const float bias : matrix.values<float>()) {
    if (at % keys <= at / keys + horizon ? bias != 0 : !(bias < kHiding)) return false;
    ++at;
  }
  return true;
}

bool is_causal(Value bias, const Expr& horizon, const StandIn& stand_in = {}) {
  if (is_constant(bias)) {
    return product(bias.shape()) == bias.dim(2) * bias.dim(3) && horizon.constant() &&
           is_causal(contents(bias.builder->graph(), bias.id), horizon.offset());
  }
  Coords at;
  for (const Expr& extent : bias.shape())
    at.push_back(extent == 1 ? 0 : Expr::variable(static_cast<int>(at.size()), extent));
  Choices choice = ChoiceFinder(stand_in).of(bias, at);
  if (!choice) return false;
  if (choice->yes.real != 0) choice = Choice{negate(choice->condition), choice->no, choice->yes};
  return choice->yes.real == 0 && choice->no.real < kHiding && choice->condition == less_equal(at[3], at[2] + horizon);
}

/// The number of keys that each sequence had before its queries, if data gives that and the mask says nothing else.
std::optional<Value> lengths_in(Value bias) {
  constexpr int kAfterAxes = 4;
  const Expr length = Expr::variable(kAfterAxes, INT32_MAX),
             batch = bias.dim(0) == 1 ? 0 : Expr::variable(0, bias.dim(0));
  std::optional<Value> lengths;
  const auto stand_in = [&](Value value, const Coords& at) -> std::optional<Expr> {
    const auto is_zero = [](Value input) { return uniform(input) == 0.0; };
    if (lengths || !is_map(value, Fn::max) || std::ranges::none_of(inputs_of(value), is_zero) ||
        product(value.shape()) != bias.dim(0) || dot(at, dense_strides(value.shape())) != batch)
      return std::nullopt;
    lengths = value;
    return length;
  };
  if (!is_causal(bias, length, stand_in) || !lengths) return std::nullopt;
  return bias.builder->reshape(bias.builder->cast(*lengths, DType::i64), {bias.dim(0), 1, 1, 1});
}

Replacement find_horizon(Value value, const Sweep& /*sweep*/) {
  if (!value.as<op::Attention>() || value.node().inputs.size() != 4 || !is_float(value.input(3).dtype()))
    return std::nullopt;
  const Value bias = value.input(3);
  const Expr &queries = value.dim(2), &keys = value.input(1).dim(2);
  if (bias.dim(2) != queries || bias.dim(3) != keys) return std::nullopt;
  const auto causal = [&](const Expr& horizon, std::optional<Value> lengths) {
    std::vector<Value> inputs{value.input(0), value.input(1), value.input(2)};
    if (lengths) inputs.push_back(*lengths);
    const op::Attention attention{.scale = value.as<op::Attention>()->scale, .horizon = {horizon}};
    return value.builder->add(attention, inputs, {value.type()})[0];
  };
  // PyTorch lines the first query up with the first key, and decoders with a cache the last with the last.
  for (const Expr& horizon : {Expr(0), keys - queries}) {
    if (provably(less_equal(0, horizon)) && is_causal(bias, horizon)) return causal(horizon, std::nullopt);
  }
  const std::optional<Value> lengths = is_constant(bias) ? std::nullopt : lengths_in(bias);
  return lengths ? Replacement(causal(0, lengths)) : std::nullopt;
}

}  // namespace
}  // namespace passes

Graph find_horizons(Graph graph) {
  return passes::at_every_level(std::move(graph), [](Graph level) {
    return passes::sweep_for<op::Attention>(std::move(level), {passes::find_horizon});
  });
}

}  // namespace ingot
