#include "passes/quantise/codes.h"

#include "passes/constants.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

constexpr double kHalfOfCodes = 128;

/// Whether each element of the result is an element of input 0, chosen in a way that a rising function would not alter.
bool selects(Value value) {
  const auto* pool = value.as<op::Pool>();
  return pool ? pool->mode == op::Pool::Mode::max
              : is<op::Reshape, op::Transpose, op::Slice, op::Gather>(value.node().op);
}

/// The node that made `value`, with `change` applied to the inputs whose elements it passes on.
Replacement with_data(Value value, const std::function<Replacement(Value)>& change) {
  std::vector<Value> inputs = inputs_of(value);
  for (Value& input : std::span(inputs).first(selects(value) ? 1 : inputs.size())) {
    const Replacement changed = change(input);
    if (!changed) return std::nullopt;
    input = *changed;
  }
  value.builder->set_origins(value.node().origins);
  return value.builder->add(value.node().op, inputs, {{inputs[0].dtype(), value.shape()}})[0];
}

std::optional<double> number_or(const std::optional<Value>& value, double absent) {
  return value ? uniform(*value) : absent;
}

/// The codes of `x`, which are already there if it was dequantised the same way.
Value codes_of(Value x, const Quantised& way) {
  const std::optional<Dequantised> source = Dequantised::of(x);
  if (source && source->codes.type() == Type{way.dtype, x.shape()} && number_or(source->zero, 0) == way.zero) {
    constexpr double kRounding = 1e-6;
    if (std::abs(number_or(source->scale, 1).value_or(0) / way.scale - 1) < kRounding) return source->codes;
  }
  return way.applied_to(x);
}

Replacement quantise_earlier(Value codes, const Sweep& sweep) {
  const std::optional<Quantised> way = Quantised::of(codes);
  if (!way) return std::nullopt;
  const Value x = way->x;
  if (Dequantised::of(x)) {
    const Value same = codes_of(x, *way);
    return same.id.node < x.id.node ? Replacement(same) : std::nullopt;
  }
  // A slice or a lookup may read little of its input.
  const bool reads_all =
      is<op::Reshape, op::Transpose, op::Concat, op::Pad>(x.node().op) || (x.as<op::Pool>() && selects(x));
  if (!reads_all || sweep.is_shared(x)) return std::nullopt;
  if (!x.as<op::Concat>() && sweep.is_shared(x.input(0))) return std::nullopt;
  return with_data(x, [&](Value input) { return codes_of(input, *way); });
}

Replacement dequantise_later(Value value) {
  if (value.dtype() != DType::f32 || !(selects(value) || is<op::Pad, op::Concat>(value.node().op))) return {};
  std::optional<Dequantised> source = Dequantised::of(value.input(0));
  if (!source || source->codes.shape() != value.input(0).shape()) return std::nullopt;
  Builder& builder = *value.builder;

  if (const auto* transpose = value.as<op::Transpose>()) {
    for (std::optional<Value>* parameter : {&source->zero, &source->scale}) {
      if (*parameter) *parameter = builder.transpose(with_rank(**parameter, value.rank()), transpose->order);
    }
    return source->applied_to(builder.transpose(source->codes, transpose->order));
  }
  const auto zero = number_or(source->zero, 0), scale = number_or(source->scale, 1);
  if (!zero || !(scale > 0) || !source->is_per_tensor()) return std::nullopt;

  const Quantised way{value, source->codes.dtype(), *scale, *zero};
  const Replacement codes = with_data(value, [&](Value input) -> Replacement {
    if (uniform(input) == 0) return stretched(builder.scalar(way.dtype, *zero), input.shape());
    const Value same = Dequantised::of(input) ? codes_of(input, way) : input;
    return same.id.node < input.id.node ? Replacement(same) : std::nullopt;
  });
  return codes ? Replacement(source->applied_to(*codes)) : std::nullopt;
}

/// The same codes in the other integer type, 128 higher or lower.
Replacement resigned(Value codes, int depth = 0) {
  constexpr int kDeepest = 8;
  const DType other = codes.dtype() == DType::i8 ? DType::u8 : DType::i8;
  const double shift = other == DType::u8 ? kHalfOfCodes : -kHalfOfCodes;
  if (const auto number = uniform(codes))
    return stretched(codes.builder->scalar(other, *number + shift), codes.shape());
  if (std::optional<Quantised> way = Quantised::of(codes)) {
    codes.builder->set_origins(codes.node().origins);
    return Quantised{way->x, other, way->scale, way->zero + shift}.applied_to(way->x);
  }
  if (depth == kDeepest || !(selects(codes) || is<op::Concat, op::Pad>(codes.node().op))) return std::nullopt;
  return with_data(codes, [&](Value input) { return resigned(input, depth + 1); });
}

}  // namespace

std::optional<Quantised> Quantised::of(Value codes) {
  if (!is_map(codes, Fn::saturate)) return std::nullopt;
  Quantised way{codes.input(0), codes.dtype()};
  const auto peel = [&](Fn fn) -> std::optional<double> {
    if (!is_map(way.x, fn) || way.x.input(0).shape() != way.x.shape()) return std::nullopt;
    const std::optional<double> number = uniform(way.x.input(1));
    if (!number || (fn != Fn::add && !(*number > 0))) return std::nullopt;
    way.x = way.x.input(0);
    return number;
  };
  if (is_integer(way.dtype)) {
    if (is_map(way.x, Fn::add) && is_map(way.x.input(0), Fn::round)) way.zero = peel(Fn::add).value_or(0);
    if (is_map(way.x, Fn::round)) way.x = way.x.input(0);
  }
  if (const auto divisor = peel(Fn::divide)) {
    way.scale = *divisor;
  } else if (const auto factor = peel(Fn::multiply)) {
    way.scale = 1 / *factor;
  }
  return way;
}

Value Quantised::applied_to(Value other) const {
  Builder& builder = *other.builder;
  const Value steps = scale == 1 ? other : other / scale;
  return builder.saturate(zero == 0 ? steps : builder.map(Fn::round, {steps}) + zero, dtype);
}

std::optional<Dequantised> Dequantised::of(Value value) {
  if (value.dtype() != DType::f32 && value.dtype() != DType::i32) return std::nullopt;
  const auto peel = [&](Fn fn) -> std::optional<Value> {
    if (!is_map(value, fn)) return std::nullopt;
    return std::exchange(value, value.input(0)).input(1);
  };
  const std::optional<Value> scale = value.dtype() == DType::f32 ? peel(Fn::multiply) : std::nullopt;
  const std::optional<Value> zero = peel(Fn::subtract);
  if (!is_map(value, Fn::cast) || !is_quantised(value.input(0).dtype())) return std::nullopt;
  if (is_float(value.input(0).dtype()) && value.dtype() != DType::f32) return std::nullopt;
  return Dequantised{value.input(0), zero, scale};
}

bool Dequantised::is_per_tensor() const {
  return (!zero || product(zero->shape()) == 1) && (!scale || product(scale->shape()) == 1);
}

Value Dequantised::applied_to(Value other) const {
  const auto fitted = [](Value parameter) {
    return product(parameter.shape()) == 1 ? reshaped(parameter, {}) : parameter;
  };
  Value value = other.builder->cast(other, DType::f32);
  if (zero) value = value - fitted(*zero);
  return scale ? value * fitted(*scale) : value;
}

std::optional<Dequantised> factor_of(Value operand) {
  const bool is_rounded = is_map(operand, Fn::cast) && is_real(operand.dtype()) && size_of(operand.dtype()) == 2;
  const std::optional<Dequantised> factor = Dequantised::of(is_rounded ? operand.input(0) : operand);
  return factor && factor->codes.shape() == operand.shape() ? factor : std::nullopt;
}

Value product_of_codes(Value layer, Value x, Value weights) {
  layer.builder->set_origins(layer.node().origins);
  return layer.builder->add(layer.node().op, {x, weights}, {{DType::f32, layer.shape()}})[0];
}

bool has_codes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    if (const auto* loop = std::get_if<op::Loop>(&node.op)) return has_codes(*loop->body);
    if (const auto* choice = std::get_if<op::If>(&node.op))
      return has_codes(*choice->then_branch) || has_codes(*choice->else_branch);
    return !node.results.empty() && is_quantised(node.results[0].dtype);
  });
}

Replacement keep_codes(Value value, const Sweep& sweep) {
  return value.as<op::Map>() ? quantise_earlier(value, sweep) : dequantise_later(value);
}

Replacement remove_zero_point(Value value, const Sweep& /*sweep*/) {
  const std::optional<Dequantised> source = is_map(value, Fn::subtract) ? Dequantised::of(value) : std::nullopt;
  if (!source || !is_integer(source->codes.dtype())) return std::nullopt;
  if (uniform(value.input(1)) != (source->codes.dtype() == DType::i8 ? -kHalfOfCodes : kHalfOfCodes)) return {};
  const Replacement codes = resigned(source->codes);
  return codes ? Replacement(value.builder->cast(*codes, value.dtype())) : std::nullopt;
}

}  // namespace ingot::passes
