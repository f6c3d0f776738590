// Products of dequantised values, as products of their codes. Zero points multiply out:
// (x - a)(w - b) sums to sum(x w) - b sum(x) - a sum(w - b), where the last sum leaves out the padding.
#include "passes/constants.h"
#include "passes/filters.h"
#include "passes/match.h"
#include "passes/quantise/codes.h"
#include "passes/quantise/quantise.h"
#include "passes/simplify/rules.h"

namespace ingot {
namespace passes {
namespace {

/// The sum of the codes that each output reads.
Value sum_of_codes(Value layer, Value x, const Filters& filters) {
  Builder& builder = *layer.builder;
  const auto* conv = layer.as<op::Conv>();
  Shape weights = layer.input(1).shape(), result = layer.shape();
  if (!conv || conv->groups == 1) weights[filters.weight_axis] = result[filters.result_axis] = 1;
  const Value ones = folded(stretched(builder.scalar(DType::i8, 1), weights));
  return builder.add(layer.node().op, {x, ones}, {{DType::f32, result}})[0];
}

/// In f32, whatever the type of `layer`.
Replacement multiply_codes(Value layer) {
  Builder& builder = *layer.builder;
  const Graph& graph = builder.graph();
  const std::optional<Filters> filters = Filters::of(graph, layer.node());
  if (!filters) return std::nullopt;
  const std::optional<Dequantised> x = factor_of(layer.input(0)), w = factor_of(layer.input(1));
  if (!x || !w || !x->is_per_tensor() || !is_constant(w->codes)) return std::nullopt;
  const bool is_fp8 = is_float(w->codes.dtype());
  if (is_float(x->codes.dtype()) != is_fp8 || (is_fp8 && (x->zero || w->zero))) return std::nullopt;
  for (const std::optional<Value>& parameter : {w->zero, w->scale}) {
    if (parameter && !(is_constant(*parameter) && varies_only_along(*parameter, w->codes.rank(), filters->weight_axis)))
      return std::nullopt;
  }
  const auto as_float = [&](Value parameter) { return filters->along_result(builder.cast(parameter, DType::f32)); };

  Value weights = w->codes, zero = w->zero ? as_float(*w->zero) : builder.scalar(DType::f32, 0);
  if (weights.dtype() == DType::u8) {
    const Tensor from = contents(graph, weights.id), to(DType::i8, from.shape());
    std::ranges::transform(from.values<std::uint8_t>(), to.values<std::int8_t>().begin(),
                           [](int code) { return static_cast<std::int8_t>(code - 128); });
    weights = builder.constant(to);
    zero = zero - 128;
  }
  zero = folded(zero);
  Value sums = product_of_codes(layer, x->codes, weights);
  if (uniform(zero) != 0) sums = sums - sum_of_codes(layer, x->codes, *filters) * zero;
  if (x->zero) {
    const Tensor centred = floats_of(graph, weights.id), zeros = floats_of(graph, zero.id);
    const std::span<float> each = centred.values<float>(), of_channel = zeros.values<float>();
    filters->for_each(centred.count(), [&](std::int64_t element, std::int64_t channel) {
      each[element] -= of_channel[of_channel.size() > 1 ? channel : 0];
    });
    const std::optional<Value> response = response_to_ones(layer, centred);
    if (!response) return std::nullopt;
    sums = sums - *response * as_float(*x->zero);
  }
  if (x->scale && w->scale) return sums * (as_float(*x->scale) * as_float(*w->scale));
  return x->scale || w->scale ? sums * as_float(x->scale ? *x->scale : *w->scale) : sums;
}

/// Sums of integers are exact only as such, so they are left alone unless they are converted next.
Replacement quantise_product(Value value, const Sweep& sweep) {
  Builder& builder = *value.builder;
  if (is_real(value.dtype()) && value.dtype() != DType::f64 && is_heavy(value.node().op)) {
    const Replacement sums = multiply_codes(value);
    return sums ? Replacement(builder.cast(*sums, value.dtype())) : std::nullopt;
  }
  if (!is_map(value, Fn::cast) || value.dtype() != DType::f32 || value.input(0).dtype() != DType::i32) return {};
  const Value biased = value.input(0), layer = is_map(biased, Fn::add) ? biased.input(0) : biased;
  const Replacement sums = sweep.is_shared(layer) || sweep.is_shared(biased) ? std::nullopt : multiply_codes(layer);
  return sums && layer != biased ? *sums + builder.cast(biased.input(1), DType::f32) : sums;
}

/// Codes of weights stay as they are. Those with a single long axis are more likely zero points.
Replacement fold_all_but_weights(Value value, const Sweep& sweep) {
  const auto widens_weights = [](Value cast) {
    return is_map(cast, Fn::cast) && is_quantised(cast.input(0).dtype()) &&
           cast.rank() - std::ranges::count(cast.shape(), Expr(1)) > 1;
  };
  const bool stays = widens_weights(value) || std::ranges::any_of(inputs_of(value), widens_weights);
  return stays ? std::nullopt : fold_constants(value, sweep);
}

}  // namespace
}  // namespace passes

Graph quantise_products(const Graph& graph) {
  using namespace passes;
  if (!has_codes(graph)) return graph;
  return at_every_level(graph, [](const Graph& level) {
    const Rules tidying{fold_all_but_weights, tidy_arithmetic, keep_codes, remove_zero_point};
    return sweep(settle(level, tidying), {quantise_product});
  });
}

}  // namespace ingot
