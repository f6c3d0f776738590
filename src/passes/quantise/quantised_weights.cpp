// Rounds weights to 8 bits, symmetrically, with a scale for each output channel.
#include <cmath>

#include "ir/origins.h"
#include "passes/constants.h"
#include "passes/filters.h"
#include "passes/match.h"
#include "passes/quantise/codes.h"
#include "passes/quantise/quantise.h"

namespace ingot {
namespace passes {
namespace {

/// For each output channel, what a step of 1 in the sum of the codes stands for.
using Steps = std::vector<float>;

bool can_round(Value layer) {
  if (!Filters::of(layer.builder->graph(), layer.node()) || !is_real(layer.input(1).dtype())) return false;
  const std::optional<Dequantised> x = factor_of(layer.input(0));
  return x && !x->zero && (!x->scale || uniform(*x->scale) > 0) && is_constant(layer.input(1));
}

double scale_of_input(Value layer) {
  const std::optional<Value> scale = factor_of(layer.input(0)).value().scale;
  return scale ? uniform(*scale).value() : 1;
}

DType type_of_weights(Value layer) {
  return is_float(factor_of(layer.input(0)).value().codes.dtype()) ? DType::f8e4m3 : DType::i8;
}

Steps finest_steps(Value layer) {
  const Graph& graph = layer.builder->graph();
  const Filters filters = Filters::of(graph, layer.node()).value();
  const Tensor weights = floats_of(graph, layer.input(1).id);
  const std::span<float> each = weights.values<float>();
  constexpr float kFaintest = 1e-20F;  // A channel may be all zeros.
  Steps steps(filters.count, kFaintest);
  filters.for_each(weights.count(), [&](std::int64_t element, std::int64_t channel) {
    steps[channel] = std::max(steps[channel], std::abs(each[element]));
  });
  const auto factor = static_cast<float>(scale_of_input(layer) / quantised_range(type_of_weights(layer)).second);
  for (float& step : steps) step *= factor;
  return steps;
}

/// Where the values that a filter reads share a mean, its rounding errors do less harm if they cancel. So each weight
/// is rounded as if it bore this much of the error so far. Neighbouring pixels of an image are almost equal.
float share_of_error(Value layer) {
  constexpr float kAfterRelu = 0.2F;
  if (layer.as<op::Conv>() && provably(less_equal(layer.input(0).dim(1), kImageChannels))) return 1;
  return factor_of(layer.input(0)).value().codes.dtype() == DType::u8 ? kAfterRelu : 0;
}

Value with_rounded_weights(Value layer, const Steps& steps) {
  Builder& builder = *layer.builder;
  const Filters filters = Filters::of(builder.graph(), layer.node()).value();
  const Tensor weights = floats_of(builder.graph(), layer.input(1).id), scales(DType::f32, {filters.count});
  std::ranges::copy(steps, scales.values<float>().begin());
  const DType dtype = type_of_weights(layer);
  const auto input_scale = static_cast<float>(scale_of_input(layer));
  const std::span<float> each = weights.values<float>();
  const float share = share_of_error(layer);
  std::vector<float> errors(filters.count);
  filters.for_each(weights.count(), [&](std::int64_t element, std::int64_t channel) {
    const float exact = each[element] * input_scale / steps[channel];
    const bool is_rounded = dtype == DType::i8 && exact != 0;
    each[element] = is_rounded ? std::clamp(std::rint(exact - share * errors[channel]), -127.F, 127.F) : exact;
    errors[channel] += each[element] - exact;
  });
  const Value sums =
      product_of_codes(layer, factor_of(layer.input(0)).value().codes, builder.constant(weights.to(dtype)));
  return builder.cast(sums * filters.along_result(builder.constant(scales)), layer.dtype());
}

std::optional<Value> roundable_term(Value term) {
  const Value layer = is_map(term, Fn::add) && is_constant(term.input(1)) ? term.input(0) : term;
  return layer.as<op::Conv>() && layer.shape() == term.shape() && can_round(layer) ? std::optional(layer)
                                                                                   : std::nullopt;
}

/// Two convolutions whose results are added get the same steps, so that one kernel can sum both.
Replacement round_together(Value sum, const Sweep& sweep) {
  if (!is_map(sum, Fn::add)) return std::nullopt;
  const auto left = roundable_term(sum.input(0)), right = roundable_term(sum.input(1));
  if (!left || !right || left->shape() != right->shape()) return std::nullopt;
  const Value a = *left, b = *right;
  for (const Value part : {a, b, sum.input(0), sum.input(1)}) {
    if (sweep.is_shared(part)) return std::nullopt;
  }
  Steps steps = finest_steps(a);
  std::ranges::transform(steps, finest_steps(b), steps.begin(), std::ranges::max);
  const auto redone = [&](Value term, Value layer) {
    return term == layer ? with_rounded_weights(layer, steps) : with_rounded_weights(layer, steps) + term.input(1);
  };
  const Value first = redone(sum.input(0), a);
  return first + redone(sum.input(1), b);
}

}  // namespace
}  // namespace passes

Graph quantise_weights(const Graph& graph, std::span<const std::string> float_layers) {
  using namespace passes;
  const auto alone = [&](Value layer, const Sweep& /*sweep*/) -> Replacement {
    if (!can_round(layer) || stands_for_any(layer.node(), float_layers)) return std::nullopt;
    return with_rounded_weights(layer, finest_steps(layer));
  };
  return sweep(sweep(graph, {fold_image_scaling, round_together}), {alone});
}

}  // namespace ingot
