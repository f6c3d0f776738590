// TensorRT's stock plugins that exported models depend on.
#include "onnx/ops/common.h"

namespace ingot::importer {
namespace {

/// The two halves of the last axis: two corners, or a centre and a size.
std::pair<Value, Value> halves(Value boxes) {
  return {boxes.builder->slice(boxes, 3, 0, 2), boxes.builder->slice(boxes, 3, 2, 2)};
}

/// As corners, [batch, boxes, 1 or classes, 4]. With anchors, the boxes are offsets from those.
Value decoded_boxes(NodeContext& n) {
  const auto with_class_axis = [&](Value boxes) {
    n.b.require(equal(boxes.dim(-1), 4), "a box must have four coordinates");
    return n.b.reshape(cast(boxes, DType::f32), {boxes.dim(0), boxes.dim(1), boxes.rank() == 4 ? boxes.dim(2) : 1, 4});
  };
  const bool has_centres = n.flag("box_coding");
  auto [first, second] = halves(with_class_axis(n.input(0, 3, 4)));
  if (n.has(2)) {
    const auto [anchor_first, anchor_second] = halves(with_class_axis(n.input(2, 3, 3)));
    const Value size = has_centres ? anchor_second : anchor_second - anchor_first;
    first = first * size + anchor_first;
    second = has_centres ? call(Fn::exp, second) * size : second * size + anchor_second;
  }
  return has_centres ? n.b.concat({first - second * 0.5, first + second * 0.5}, 3) : n.b.concat({first, second}, 3);
}

Items efficient_nms(NodeContext& n) {
  n.ignore({"plugin_version", "plugin_namespace"});
  const Value boxes = decoded_boxes(n), given = cast(n.input(1, 3, 4), DType::f32);
  const Expr batch = given.dim(0), classes = given.dim(2), limit = n.positive("max_output_boxes");
  Value scores = n.b.reshape(given, {batch, given.dim(1), classes});
  if (n.flag("score_activation")) scores = like(scores, 1) / (call(Fn::exp, -scores) + 1);
  n.b.require(both(equal(boxes.dim(0), batch), equal(boxes.dim(1), scores.dim(1))), "each box must have scores");

  const op::Detect detect{n.real("score_threshold", 0), n.real("iou_threshold", 0.5), n.integer("background_class", -1),
                          n.flag("class_agnostic")};
  const Value found = n.b.add(detect, {boxes, scores}, {{DType::i64, {batch, limit}}})[0];
  const Value valid = call(Fn::less, like(found, -1), found), position = call(Fn::max, found, like(found, 0));
  const Value box = position / to_value(n.b, classes), kind = call(Fn::remainder, position, to_value(n.b, classes));
  const Value corners = n.b.generate({batch, limit, 4}, [&](CustomBuilder& nest, const Coords& at) {
    const Coords slot{at[0], at[1]};
    const Scalar coordinate = nest.read(boxes, {at[0], clamped_index(nest.read(box, slot), boxes.dim(1)),
                                                clamped_index(nest.read(kind, slot), boxes.dim(2)), at[2]});
    return where(nest.read(valid, slot), coordinate, like(coordinate, 0));
  });
  const Value chosen = gather_elements(n.b.reshape(scores, {batch, scores.dim(1) * classes}), position, 1);
  const DType dtype = n.input(0).dtype();
  return {n.b.reduce(cast(valid, DType::i32), {Reduction::sum, {1}}), cast(corners, dtype),
          cast(where(valid, chosen, like(chosen, 0)), dtype), cast(kind, DType::i32)};
}

}  // namespace

Operators tensorrt_operators() {
  return {{"EfficientNMS_TRT", efficient_nms, "TensorRT's plugin, in any domain. Slots past the count are zero."}};
}

}  // namespace ingot::importer
