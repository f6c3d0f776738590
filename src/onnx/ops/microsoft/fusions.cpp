// The fusions that ONNX Runtime's optimiser leaves in models, written out again in core operations.
#include "onnx/ops/products.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

template <Fn fn>
Items gelu(NodeContext& n) {
  return {call(fn, plus_optional(n, n.input(0), 1))};
}

Items quick_gelu(NodeContext& n) { return {n.input(0) * call(Fn::sigmoid, n.input(0) * n.real("alpha", 1.702F))}; }

Items fused_matmul(NodeContext& n) {
  const auto operand = [&](int input, std::string_view transpose, std::string_view transpose_batch) {
    Value x = n.input(input);
    if (n.flag(transpose_batch) && x.rank() > 2) x = move_axis(x, 0, x.rank() - 2);
    return n.flag(transpose) && x.rank() > 1 ? transposed(x) : x;
  };
  const Value y = matrix_product(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB"));
  return {n.real("alpha", 1) == 1 ? y : y * n.real("alpha", 1)};
}

Value normalise(NodeContext& n, Value x, int gain, bool centred) {
  return n.b.norm(x, {{x.rank() - 1}, n.real("epsilon", 1e-12F), centred}) * cast(n.input(gain), x.dtype());
}

template <bool centred>
Items skip_layer_norm(NodeContext& n) {
  if (n.wants(1) || n.wants(2)) unsupported("the mean and the deviation, which are for training, are not supported");
  const Value sum = plus_optional(n, n.input(0, 1, kMaxRank), centred ? 4 : 3) + n.input(1);
  const Value y = normalise(n, sum, 2, centred);
  return {centred ? plus_optional(n, y, 3) : y, Item{}, Item{}, sum};
}

Items embed_layer_norm(NodeContext& n) {
  n.ignore({"mask_index_type"});
  const Value ids = n.input(0, 2, 2);
  Value sum = n.b.gather(n.input(2), ids, 0) + n.b.gather(n.input(3), n.has(8) ? n.input(8) : iota(n.b, ids.dim(1)), 0);
  if (n.has(1)) sum = sum + n.b.gather(n.input(4), n.input(1), 0);
  const Value mask = n.has(7) ? n.input(7, 2, 2) : filled(n.b, ids.shape(), DType::i32, 0);
  const Value lengths = n.b.reduce(cast(call(Fn::equal, mask, like(mask, 1)), DType::i32), {Reduction::sum, {1}});
  return {normalise(n, sum, 5, true) + n.input(6), flatten(lengths), sum};
}

Items quantised_embed_layer_norm(NodeContext& n) {
  constexpr int kFirstTable = 2, kMask = 7, kToScale = 6, kToZero = 11;
  Items inputs{n.item(0), n.item_or_none(1)};
  for (int table = kFirstTable; table < kMask; ++table) {
    inputs.push_back(n.has(table)
                         ? apply_operator(n, "DequantizeLinear",
                                          {n.item(table), n.item(table + kToScale), n.item(table + kToZero)})[0]
                         : Item{});
  }
  inputs.push_back(n.item_or_none(kMask));
  n.replace_inputs(std::move(inputs));
  return embed_layer_norm(n);
}

/// Applies the operator that the attribute "activation" names.
Items activated(NodeContext& n, Value x) {
  const std::string name = n.get("activation", std::string("Identity"));
  if (find_operator(name) == nullptr) unsupported("'{}' is not an activation", name);
  const std::vector<double> listed = n.numbers("activation_params");
  if (name == "Clip" && listed.size() == 2) return {clamp(x, listed[0], listed[1])};
  Attributes attributes;
  std::size_t index = 0;
  for (const std::string parameter : {"alpha", "beta", "gamma"}) {
    if (index < listed.size()) attributes[parameter] = listed[index++];
    if (n.has("activation_" + parameter)) attributes[parameter] = n.get<double>("activation_" + parameter);
  }
  return apply_operator(n, name, {x}, attributes);
}

Items fused_conv(NodeContext& n) {
  const Value y = convolve(n, n.input(0), n.input(1));
  return activated(n, plus_optional(n, n.has(2) ? y + along(n.input(2), 1, y.rank()) : y, 3));
}

Items nhwc_conv(NodeContext& n) {
  Items inputs;
  for (int input = 0; input < n.input_count(); ++input) {
    inputs.push_back(input == 2 || !n.has(input) ? n.item(input) : channels_first(n.input(input, 3, kMaxRank)));
  }
  n.replace_inputs(std::move(inputs));
  return {channels_last(as_tensor(fused_conv(n)[0]))};
}

Items fused_gemm(NodeContext& n) { return activated(n, as_tensor(find_operator("Gemm")->rule(n)[0])); }

Items gemm_gelu(NodeContext& n) {
  return {call(Fn::gelu_tanh, plus_optional(n, matrix_product(n.input(0), n.input(1)), 2))};
}

Items split_gelu(NodeContext& n) {
  const Value x = n.input(0, 1, kMaxRank) + n.input(1);
  const Expr half = x.dim(-1) / 2;
  return {n.b.slice(x, x.rank() - 1, 0, half) * call(Fn::gelu, n.b.slice(x, x.rank() - 1, half, half))};
}

/// With a skip connection, which may hold one number for each image and channel, and then also gives the sum.
Items fused_group_norm(NodeContext& n) {
  const bool is_last = n.flag("channels_last", true);
  const auto image = [&](int input) { return is_last ? channels_first(n.input(input, 4, 4)) : n.input(input, 4, 4); };
  const auto as_given = [&](Value x) { return is_last ? channels_last(x) : x; };
  Value sum = image(0);
  if (n.has(3))
    sum = sum + (n.input(3).rank() == 2 ? n.b.reshape(n.input(3), joined(n.input(3).shape(), {1, 1})) : image(3));
  if (n.has(4)) sum = sum + along(n.input(4), 1, 4);
  const Items inputs{sum, cast(n.input(1), sum.dtype()), cast(n.input(2), sum.dtype())};
  const Value y =
      as_tensor(apply_operator(n, "GroupNormalization", inputs,
                               {{"num_groups", n.positive("groups")}, {"epsilon", n.real("epsilon", 1e-5F)}})[0]);
  return {as_given(n.flag("activation") ? y * call(Fn::sigmoid, y) : y), as_given(sum)};
}

}  // namespace

Operators fusion_operators() {
  return {
      {"com.microsoft.BiasAdd", [](NodeContext& n) -> Items { return {n.input(0) + n.input(1) + n.input(2)}; }},
      {"com.microsoft.BiasGelu", gelu<Fn::gelu>},
      {"com.microsoft.BiasSplitGelu", split_gelu},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft.FastGelu", gelu<Fn::gelu_tanh>},
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", gelu<Fn::gelu>},
      {"com.microsoft.GemmFastGelu", gemm_gelu},
      {"com.microsoft.GroupNorm", fused_group_norm},
      {"com.microsoft.NhwcConv", nhwc_conv},
      {"com.microsoft.NhwcFusedConv", nhwc_conv},
      {"com.microsoft.QEmbedLayerNormalization", quantised_embed_layer_norm},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.SkipGroupNorm", fused_group_norm},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm<false>},
      {"com.microsoft.TransposeMatMul", fused_matmul},
  };
}

}  // namespace ingot::importer
