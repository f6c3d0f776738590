// Operators that ONNX has dropped, which early models still hold.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Items scale_image(NodeContext& n) {
  const Value y = n.input(0, 2, kMaxRank) * n.real("scale", 1);
  return {n.has("bias") ? y + along(list_constant(n.b, n.numbers("bias"), y.dtype()), 1, y.rank()) : y};
}

Items crop(NodeContext& n) {
  const Value x = n.input(0, 4, 4);
  const auto border = n.get<Ints>("border"), size = n.get("scale", Ints{});
  if (border.size() != 4 || (!size.empty() && size.size() != 2)) invalid("border must hold 4 numbers, and scale 2");
  const Coords before{0, 0, -border[1], -border[0]};
  Coords after{0, 0, -border[3], -border[2]};
  for (int i = 0; i < std::ssize(size); ++i) after[i + 2] = size[i] - before[i + 2] - x.dim(i + 2);
  return {n.b.pad(x, like(x, 0), before, after)};
}

Items affine(NodeContext& n) { return {n.input(0) * n.real("alpha", 1) + n.real("beta", 0)}; }

Items scaled_softplus(NodeContext& n) { return {softplus(n.input(0) * n.real("beta", 1)) * n.real("alpha", 1)}; }

Items scaled_tanh(NodeContext& n) { return {call(Fn::tanh, n.input(0) * n.real("beta", 1)) * n.real("alpha", 1)}; }

Items unchanged(NodeContext& n) { return {n.item(0)}; }

}  // namespace

Operators dropped_operators() {
  return {
      {"Affine", affine},
      {"Crop", crop},
      {"DynamicSlice", [](NodeContext& n) { return find_operator("Slice")->rule(n); }},
      {"ImageScaler", scale_image},
      {"MemcpyFromHost", unchanged},
      {"MemcpyToHost", unchanged},
      {"ParametricSoftplus", scaled_softplus},
      {"Scale", [](NodeContext& n) -> Items { return {n.input(0) * n.real("scale", 1)}; }},
      {"ScaledTanh", scaled_tanh},
  };
}

}  // namespace ingot::importer
