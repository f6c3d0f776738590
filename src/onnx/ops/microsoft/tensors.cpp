// ONNX Runtime's other operators, most of which came before ONNX had their like.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Items distances(NodeContext& n) {
  const Value a = n.input(0, 2, 2), b = n.input(1, 2, 2);
  const Value gaps = n.b.reshape(a, inserted(a.shape(), 1, 1)) - b;
  const Value squares = n.b.reshape(n.b.reduce(gaps * gaps, {Reduction::sum, {2}}), {a.dim(0), b.dim(0)});
  return {n.choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean" ? call(Fn::sqrt, squares) : squares};
}

Items unfold(NodeContext& n) {
  const Value x = n.input(0);
  const int axis = checked_axis(n.integer("dim", -1), x.rank());
  const Expr size = n.positive("size"), step = n.has("step") ? n.positive("step") : 1;
  n.b.require(less_equal(size, x.dim(axis)), "the window is longer than the axis");
  const Shape shape = joined(with(x.shape(), axis, max((x.dim(axis) - size) / step + 1, 0)), {size});
  return {n.b.generate(shape, [&](CustomBuilder& nest, const Coords& at) {
    return nest.read(x, with(part(at, 0, x.rank()), axis, at[axis] * step + at.back()));
  })};
}

Items unique_as_they_appear(NodeContext& n) {
  const Items results = apply_operator(n, "Unique", {n.item(0)}, {{"sorted", std::int64_t{0}}});
  return {results[0], results[2], results[3]};
}

Items transposed_conv_with_pads(NodeContext& n) {
  const auto pads = n.has(2) ? n.constant_ints(2) : Ints{};
  if (!pads) unsupported("the pads must be constant");
  Attributes attributes{
      {"pads", *pads}, {"group", n.integer("group", 1)}, {"auto_pad", n.get("auto_pad", std::string())}};
  for (const char* list : {"strides", "dilations", "output_padding", "kernel_shape"}) {
    if (n.has(list)) attributes[list] = n.get<Ints>(list);
  }
  return apply_operator(n, "ConvTranspose", {n.item(0), n.item(1), n.item_or_none(3)}, attributes);
}

Items nhwc_max_pool(NodeContext& n) {
  return {channels_last(as_tensor(go_on_as(n, "MaxPool", {channels_first(n.input(0, 3, kMaxRank))})[0]))};
}

/// Forbids each token that would complete an n-gram which its row already holds.
Items block_repeats(NodeContext& n) {
  const Value ids = n.input(0, 2, 2), scores = n.input(1, 2, 2);
  const Expr prefix = n.positive("ngram_size") - 1, starts = max(ids.dim(1) - prefix, 0);
  const Value matches = n.b.generate({ids.dim(0), starts}, [&](CustomBuilder& nest, const Coords& at) {
    return reduce_over(nest, {prefix}, Reduction::product, [&](const Coords& k) {
      return cast(call(Fn::equal, nest.read(ids, {at[0], at[1] + k[0]}), nest.read(ids, {at[0], starts + k[0]})),
                  DType::i32);
    });
  });
  const Value penalties = where(cast(matches, DType::boolean), like(scores, -kInfinity), like(scores, 0));
  return apply_operator(n, "ScatterElements", {scores, n.b.slice(ids, 1, min(prefix, ids.dim(1)), starts), penalties},
                        {{"axis", std::int64_t{1}}, {"reduction", std::string("add")}});
}

}  // namespace

Operators microsoft_tensor_operators() {
  return {
      {"com.microsoft.CDist", distances},
      {"com.microsoft.ConvTransposeWithDynamicPads", transposed_conv_with_pads, "The pads must be constant."},
      {"com.microsoft.ExpandDims",
       [](NodeContext& n) { return apply_operator(n, "Unsqueeze", {n.item(0), flatten(n.input(1))}); }},
      {"com.microsoft.GatherND", [](NodeContext& n) { return find_operator("GatherND")->rule(n); }},
      {"com.microsoft.GridSample", [](NodeContext& n) { return find_operator("GridSample")->rule(n); }},
      {"com.microsoft.NGramRepeatBlock", block_repeats},
      {"com.microsoft.NhwcMaxPool", nhwc_max_pool},
      {"com.microsoft.Pad", [](NodeContext& n) { return find_operator("Pad")->rule(n); }},
      {"com.microsoft.Range",
       [](NodeContext& n) {
         return go_on_as(n, "Range", {n.item(0), n.item(1), n.has(2) ? n.input(2) : like(n.input(0), 1)});
       }},
      {"com.microsoft.Trilu", [](NodeContext& n) { return find_operator("Trilu")->rule(n); }},
      {"com.microsoft.UnfoldTensor", unfold},
      {"com.microsoft.Unique", unique_as_they_appear},
  };
}

}  // namespace ingot::importer
