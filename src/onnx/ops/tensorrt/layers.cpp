// What the nvinfer1 layer writes for the parts of a network that ONNX has no operator for.
#include "onnx/rule/arrangement.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

ingot_layout layout_in(NodeContext& n) {
  constexpr std::int64_t kMost = 1 << 16;
  const auto small = [&](const char* name) { return static_cast<int>(std::min(n.positive(name), kMost)); };
  return {small("space_rank"), small("lanes"), n.flag("channels_last") ? 1 : 0};
}

Items assertion(NodeContext& n) {
  const auto conditions = n.b.known(n.region.fold(n.input(0)));
  if (!conditions) unsupported("the condition of an assertion must follow from shapes alone");
  const auto message = n.get<std::string>("message");
  for (const Expr& condition : *conditions) n.b.require(condition, message);
  return {};
}

}  // namespace

Operators network_layer_operators() {
  return {
      {"nvinfer.Arrange", [](NodeContext& n) -> Items { return {arranged(n.input(0), layout_in(n))}; }},
      {"nvinfer.Assert", assertion},
      {"nvinfer.Restore",
       [](NodeContext& n) -> Items { return {restored(n.input(0), layout_in(n), n.positive("channels"))}; }},
  };
}

}  // namespace ingot::importer
