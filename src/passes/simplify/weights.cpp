// Batch norms, layer scales and biases after a Conv or MatMul end as new weights and one bias.
#include <cmath>
#include <cstring>

#include "passes/constants.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

/// A Conv or MatMul that nothing else reads, perhaps with a constant bias.
struct Layer {
  Value product;
  std::optional<Value> bias;

  int channel_axis() const { return product.as<op::Conv>() ? 1 : product.rank() - 1; }
  bool is_per_channel(Value operand) const {
    return is_constant(operand) && operand.rank() <= product.rank() &&
           varies_only_along(operand, product.rank(), channel_axis());
  }
};

std::optional<Layer> layer_of(Value value, const Sweep& sweep) {
  Layer layer = is_map(value, Fn::add) ? Layer{value.input(0), value.input(1)} : Layer{value};
  if (!is<op::Conv, op::MatMul>(layer.product.node().op) || layer.product.shape() != value.shape()) return std::nullopt;
  if (sweep.is_shared(value) || sweep.is_shared(layer.product)) return std::nullopt;
  return !layer.bias || layer.is_per_channel(*layer.bias) ? std::optional(layer) : std::nullopt;
}

bool is_finite(const Tensor& tensor) {
  const Tensor wide = tensor.to(DType::f32);
  const auto* bytes = static_cast<const std::byte*>(wide.data());
  for (std::size_t at = 0, end = wide.bytes(); at < end; at += sizeof(float)) {
    float element = 0;
    std::memcpy(&element, bytes + at, sizeof element);
    if (!std::isfinite(element)) return false;
  }
  return true;
}

/// `scale` has one element, or one for each channel of the result.
Value scaled_weights(Value layer, Value scale) {
  Builder& builder = *layer.builder;
  const Value weights = layer.input(1);
  const Expr count = product(scale.shape());
  Shape grouped = weights.shape();
  Shape along(grouped.size(), 1);
  const auto* conv = layer.as<op::Conv>();
  if (conv && conv->transposed && count != 1) {
    grouped = {conv->groups, weights.dim(0) / conv->groups, weights.dim(1), product(to_shape(conv->window.size))};
    along = {conv->groups, 1, weights.dim(1), 1};
  } else {
    (conv ? along.front() : along.back()) = count;
  }
  const Value wide = builder.cast(reshaped(weights, grouped), scale.dtype()) * reshaped(scale, along);
  return folded(reshaped(builder.cast(wide, weights.dtype()), weights.shape()));
}

Replacement fold_scale(const Layer& layer, Value constant, bool divides, const Sweep& sweep) {
  Builder& builder = *constant.builder;
  const Value product = layer.product;
  const Value old = product.input(1);
  if (product.node().inputs.size() != 2 || !is_real(old.dtype()) || !can_change(old, sweep)) return std::nullopt;
  const DType dtype = product.dtype(), wide = compute_type(dtype);
  Value scale = builder.cast(constant, wide);
  scale = folded(divides ? builder.scalar(wide, 1) / scale : scale);
  const Value weights = scaled_weights(product, scale);
  // In 16 bits the weights themselves may overflow.
  if (!is_finite((dtype == wide ? scale : weights).as<op::Constant>()->value)) return std::nullopt;
  const Value result = remade(product, {product.input(0), weights}, product.shape());
  return layer.bias ? result + folded(builder.cast(builder.cast(*layer.bias, wide) * scale, dtype)) : result;
}

}  // namespace

Replacement unflatten_rows(Value value, const Sweep& sweep) {
  const std::optional<Layer> layer =
      value.as<op::Reshape>() && value.rank() > 2 ? layer_of(value.input(0), sweep) : std::nullopt;
  if (!layer || !layer->product.as<op::MatMul>() || layer->product.rank() != 2 ||
      layer->product.dim(1) != value.dim(-1))
    return std::nullopt;
  const Value x = layer->product.input(0), weights = layer->product.input(1);
  if (!x.as<op::Reshape>() || !is_constant(weights)) return std::nullopt;
  Shape rows = value.shape();
  rows.back() = x.dim(1);
  value.builder->set_origins(layer->product.node().origins);
  const Value product = remade(layer->product, {reshaped(x, rows), weights}, value.shape());
  return layer->bias ? product + *layer->bias : product;
}

Replacement fold_into_weights(Value value, const Sweep& sweep) {
  const auto* map = value.as<op::Map>();
  if (!map || !is_arithmetic(map->fn) || !is_real(value.dtype())) return std::nullopt;
  const std::optional<Layer> layer = layer_of(value.input(0), sweep);
  const Value constant = value.input(1);
  if (!layer || !layer->is_per_channel(constant) || layer->product.shape() != value.shape()) return std::nullopt;
  if (map->fn == Fn::multiply || map->fn == Fn::divide)
    return fold_scale(*layer, constant, map->fn == Fn::divide, sweep);
  if (layer->bias) return layer->product + folded(remapped(value, {*layer->bias, constant}));
  return map->fn == Fn::subtract ? Replacement(layer->product + folded(-constant)) : std::nullopt;
}

}  // namespace ingot::passes
