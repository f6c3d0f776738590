// Normalisations. Most become one Norm, and then a gain and a bias.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

double epsilon_of(NodeContext& n) { return n.real("epsilon", 1e-5F); }

Value mean_over(Value x, const Ints& axes) { return x.builder->reduce(widen(x), {Reduction::sum, axes, true}); }

Value variance_over(Value x, const Ints& axes) {
  const Value centred = widen(x) - mean_over(x, axes);
  return mean_over(centred * centred, axes);
}

/// Inputs 1 and 2 hold one gain and one bias for each index of axis 1.
Value per_channel_affine(NodeContext& n, Value x) {
  return x * along(n.input(1), 1, x.rank()) + along(n.input(2), 1, x.rank());
}

Items batch_norm(NodeContext& n) {
  const Value x = n.input(0, 1, kMaxRank);
  const bool spatial = n.flag("spatial", true);
  const double momentum = n.real("momentum", 0.9F);
  const auto parameter = [&](int input) {
    const Value values = cast(n.input(input), compute_type(x.dtype()));
    // MXNet clears `spatial` and still gives one number for each channel.
    return (spatial || values.rank() == 1) && x.rank() > 1 ? along(values, 1, x.rank()) : values;
  };
  Value mean = parameter(3), variance = parameter(4);
  Items outputs(1);
  const bool has_old_outputs = n.opset() < 14 && n.wants(1);
  if (n.flag("training_mode") || has_old_outputs) {
    Ints axes = axes_between(0, x.rank());
    std::erase(axes, 1);
    mean = mean_over(x, axes);
    variance = variance_over(x, axes);
    for (const auto& [input, current] : {std::pair(3, mean), std::pair(4, variance)}) {
      const Value running = parameter(input) * momentum + current * (1 - momentum);
      outputs.emplace_back(cast(flatten(running), n.input(input).dtype()));
    }
  }
  if (has_old_outputs) {  // The last is the inverse of the deviation, as in ONNX Runtime.
    for (const Value saved : {mean, like(mean, 1) / call(Fn::sqrt, variance + epsilon_of(n))})
      outputs.emplace_back(cast(flatten(saved), x.dtype()));
  }
  const Value scale = parameter(1) / call(Fn::sqrt, variance + epsilon_of(n)), shift = parameter(2) - mean * scale;
  outputs[0] = x * cast(scale, x.dtype()) + cast(shift, x.dtype());
  return outputs;
}

Items instance_norm(NodeContext& n) {
  const Value x = n.input(0, 3, kMaxRank);
  return {per_channel_affine(n, n.b.norm(x, {axes_between(2, x.rank()), epsilon_of(n)}))};
}

Items group_norm(NodeContext& n) {
  const Value x = n.input(0, 2, kMaxRank);
  n.ignore({"stash_type"});  // A Norm never works in less than FP32.
  const Expr groups = n.positive("num_groups");
  const Value grouped = n.b.reshape(x, joined({x.dim(0), groups, x.dim(1) / groups}, part(x.shape(), 2)));
  const Value normed = n.b.norm(grouped, {axes_between(2, grouped.rank()), epsilon_of(n)});
  // Opset 18 has one gain for each group.
  if (n.opset() < 21 && product(n.input(1).shape()) == groups)
    return {n.b.reshape(per_channel_affine(n, normed), x.shape())};
  return {per_channel_affine(n, n.b.reshape(normed, x.shape()))};
}

template <bool centred>
Items layer_norm(NodeContext& n) {
  const Value x = n.input(0), gain = n.input(1);
  const Ints axes = axes_between(n.axis(-1, x.rank()), x.rank());
  const DType stash = n.dtype("stash_type", DType::f32);
  const Value normed = cast(n.b.norm(x, {axes, epsilon_of(n), centred}), gain.dtype());
  Items outputs{plus_optional(n, normed * gain, 2)};
  if (centred && n.output_count() > 1) {
    const Value deviation = call(Fn::sqrt, variance_over(x, axes) + epsilon_of(n));
    outputs.emplace_back(cast(mean_over(x, axes), stash));
    outputs.emplace_back(cast(like(deviation, 1) / deviation, stash));
  }
  return outputs;
}

Items mean_variance_norm(NodeContext& n) {
  const Value x = n.input(0);
  Ints axes = checked_axes(n.get("axes", n.flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3}), x.rank());
  std::ranges::sort(axes);
  const Value centred = widen(x) - mean_over(x, axes);
  return {cast(n.flag("normalize_variance", true) ? centred / (call(Fn::sqrt, variance_over(x, axes)) + 1e-9) : centred,
               x.dtype())};
}

Items lp_norm(NodeContext& n) {
  const Value x = widen(n.input(0));
  const std::int64_t p = n.integer("p", 2);
  if (p != 1 && p != 2) invalid("p must be 1 or 2, not {}", p);
  Value norm = n.b.reduce(p == 1 ? call(Fn::abs, x) : x * x, {Reduction::sum, {n.axis(-1, x.rank())}});
  if (p == 2) norm = call(Fn::sqrt, norm);
  return {cast(where(call(Fn::equal, norm, like(x, 0)), like(x, 0), x / norm), n.input(0).dtype())};
}

Items local_response_norm(NodeContext& n) {
  const Value x = n.input(0, 2, kMaxRank);
  const std::int64_t size = n.positive("size");
  const double alpha = n.real("alpha", 1e-4F), beta = n.real("beta", 0.75), bias = n.real("bias", 1);
  return {n.b.generate(x.shape(), [&](CustomBuilder& nest, const Coords& at) {
    const Scalar squares = reduce_over(nest, {size}, Reduction::sum, [&](const Coords& k) {
      const Expr channel = at[1] + k[0] - (size - 1) / 2;
      const Scalar neighbour = nest.read(x, with(at, 1, channel), within(channel, x.dim(1)));
      return neighbour * neighbour;
    });
    return nest.read(x, at) /
           call(Fn::power, squares * (alpha / static_cast<double>(size)) + bias, like(squares, beta));
  })};
}

}  // namespace

Operators normalisation_operators() {
  return {
      {"BatchNormalization", batch_norm},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization", instance_norm},
      {"LRN", local_response_norm},
      {"LayerNormalization", layer_norm<true>},
      {"LpNormalization", lp_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", layer_norm<false>},
      {"SimplifiedLayerNormalization", layer_norm<false>, "ONNX Runtime's name for RMSNormalization."},
  };
}

}  // namespace ingot::importer
