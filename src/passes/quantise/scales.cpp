// Between a quantised product and its quantised result lie its scales, a bias, a residual's scale, a clamp and the
// result's own scale. Every element pays for each of them, so they are multiplied out here.
#include <cstring>
#include <utility>

#include "passes/constants.h"
#include "passes/filters.h"
#include "passes/match.h"
#include "passes/quantise/codes.h"
#include "passes/quantise/quantise.h"
#include "passes/simplify/rules.h"

namespace ingot {
namespace passes {
namespace {

/// One number, or one for each index of an axis.
bool is_parameter(Value value) {
  return is_constant(value) && value.rank() - std::ranges::count(value.shape(), Expr(1)) <= 1;
}

bool are_equal(Value a, Value b) {
  const Tensor &x = a.as<op::Constant>()->value, &y = b.as<op::Constant>()->value;
  return x.shape() == y.shape() && std::memcmp(x.data(), y.data(), x.bytes()) == 0;
}

/// A sum of values times constants, and a constant.
class Linear {
 public:
  Linear(Value value, double factor, double offset, const Sweep& sweep)
      : sweep_(sweep), offset_(value.builder->scalar(DType::f32, offset)) {
    add(value, value.builder->scalar(DType::f32, factor), 0);
  }

  Value value() const {
    std::optional<Value> sum = uniform(offset_) == 0 ? std::nullopt : std::optional(offset_);
    for (const auto& [term, factor] : terms_) {
      const Value scaled = uniform(factor) == 1 ? term : term * factor;
      sum = !sum ? scaled : sum == offset_ ? scaled + *sum : *sum + scaled;
    }
    return sum.value_or(offset_);
  }

  struct Term {
    Value value, factor;
  };
  const std::vector<Term>& terms() const { return terms_; }
  Value offset() const { return offset_; }

 private:
  void add(Value value, Value factor, int depth) {
    constexpr int kDeepest = 12;
    if (is_parameter(value)) return static_cast<void>(offset_ = folded(offset_ + value * factor));
    const auto* map = value.as<op::Map>();
    if (map && depth < kDeepest && (!sweep_.is_shared(value) || Dequantised::of(value))) {
      if (map->fn == Fn::add || map->fn == Fn::subtract) {
        add(value.input(0), factor, depth + 1);
        return add(value.input(1), map->fn == Fn::add ? factor : folded(-factor), depth + 1);
      }
      if ((map->fn == Fn::multiply || map->fn == Fn::divide) && is_parameter(value.input(1)))
        return add(value.input(0), folded(remapped(value, {factor, value.input(1)})), depth + 1);
    }
    // Convolutions with equal factors are added first, so that they can become one.
    for (Term& term : terms_) {
      if (term.value.as<op::Conv>() && value.as<op::Conv>() && are_equal(term.factor, factor))
        return static_cast<void>(term.value = term.value + value);
    }
    terms_.push_back({value, factor});
  }

  const Sweep& sweep_;
  Value offset_;
  std::vector<Term> terms_;
};

Replacement fold_into_quantisation(Value codes, const Sweep& sweep) {
  const std::optional<Quantised> way = Quantised::of(codes);
  if (!way) return std::nullopt;
  // What the user gives may lie exactly between two codes, where only a true division rounds as ONNX says.
  Value x = way->x;
  while (is_view(x.node().op) || (way->zero != 0 && is_map(x, Fn::divide))) x = x.input(0);
  if (x.as<op::Input>()) return std::nullopt;

  x = way->x;
  std::vector<std::pair<Fn, double>> clamps;
  while ((is_map(x, Fn::min) || is_map(x, Fn::max)) && !sweep.is_shared(x) && uniform(x.input(1))) {
    clamps.emplace(clamps.begin(), x.as<op::Map>()->fn, uniform(x.input(1)).value() / way->scale + way->zero);
    x = x.input(0);
  }
  Builder& builder = *codes.builder;
  Value steps = Linear(x, 1 / way->scale, way->zero, sweep).value();
  const auto [lowest, highest] = quantised_range(way->dtype);
  for (const auto& [fn, bound] : clamps) {
    if (fn == Fn::max ? bound > lowest : bound < highest)
      steps = builder.map(fn, {steps, builder.scalar(DType::f32, bound)});
  }
  return builder.saturate(steps, way->dtype);
}

}  // namespace

Replacement fold_image_scaling(Value layer, const Sweep& sweep) {
  const auto* conv = layer.as<op::Conv>();
  if (!conv || conv->groups != 1 || conv->transposed || layer.input(0).dtype() != DType::f32) return std::nullopt;
  const Value x = layer.input(0);
  const std::int64_t channels = x.dim(1).constant().value_or(0);
  Builder& builder = *layer.builder;
  if (channels > kImageChannels || !Filters::of(builder.graph(), layer.node()) || !can_change(layer.input(1), sweep))
    return std::nullopt;
  const Linear scaling(x, 1, 0, sweep);
  if (scaling.terms().size() != 1) return std::nullopt;
  const auto [pixels, factor] = scaling.terms()[0];
  if (pixels == x || pixels.shape() != x.shape() || !is_map(pixels, Fn::cast) ||
      !is_quantised(pixels.input(0).dtype()) || !varies_only_along(factor, x.rank(), 1) ||
      !varies_only_along(scaling.offset(), x.rank(), 1)) {
    return std::nullopt;
  }
  const Value scaled = remade(layer, {pixels, folded(layer.input(1) * factor)}, layer.shape());
  if (uniform(scaling.offset()) == 0) return scaled;
  const auto response = response_to_ones(layer, floats_of(builder.graph(), (layer.input(1) * scaling.offset()).id));
  return response ? Replacement(scaled + *response) : std::nullopt;
}

}  // namespace passes

Graph fold_scales(const Graph& graph) {
  using namespace passes;
  if (!has_codes(graph)) return graph;
  return at_every_level(graph, [](const Graph& level) {
    return sweep(settle(level, {fold_constants, keep_codes, fold_image_scaling}),
                 {once_for_each_node(fold_into_quantisation)});
  });
}

}  // namespace ingot
