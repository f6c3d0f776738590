// TensorRT's stock plugins for non-maximum suppression.
#include <cmath>

#include "onnx/ops/tensorrt/fields.h"
#include "onnx/rule/common.h"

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
  const bool has_centres = Fields(n).flag("box_coding");
  auto [first, second] = halves(with_class_axis(n.input(0, 3, 4)));
  if (n.has(2)) {
    const auto [anchor_first, anchor_second] = halves(with_class_axis(n.input(2, 3, 3)));
    const Value size = has_centres ? anchor_second : anchor_second - anchor_first;
    first = first * size + anchor_first;
    second = has_centres ? call(Fn::exp, second) * size : second * size + anchor_second;
  }
  return has_centres ? n.b.concat({first - second * 0.5, first + second * 0.5}, 3) : n.b.concat({first, second}, 3);
}

struct Detections {
  Value counts, boxes, scores, classes;  ///< Past the count, boxes and scores are 0, and classes -1.
};

/// `found` is what a Detect gives for these boxes and scores.
Detections look_up_detections(Value found, Value boxes, Value scores) {
  Builder& b = *found.builder;
  const Value valid = call(Fn::less, like(found, -1), found), position = call(Fn::max, found, like(found, 0));
  const Value classes = to_value(b, scores.dim(2)), box = position / classes,
              kind = call(Fn::remainder, position, classes);
  const Value corners = b.generate(joined(found.shape(), {4}), [&](CustomBuilder& nest, const Coords& at) {
    const Coords slot{at[0], at[1]};
    const Scalar coordinate = nest.read(boxes, {at[0], clamped_index(nest.read(box, slot), boxes.dim(1)),
                                                clamped_index(nest.read(kind, slot), boxes.dim(2)), at[2]});
    return where(nest.read(valid, slot), coordinate, like(coordinate, 0));
  });
  const Value chosen = gather_elements(b.reshape(scores, {scores.dim(0), scores.dim(1) * scores.dim(2)}), position, 1);
  return {b.reduce(cast(valid, DType::i32), {Reduction::sum, {1}}), corners, where(valid, chosen, like(chosen, 0)),
          where(valid, kind, found)};
}

/// [batch, boxes, classes]
Value scores_for(NodeContext& n, Value boxes) {
  const Value given = cast(n.input(1, 3, 4), DType::f32);
  n.b.require(both(equal(boxes.dim(0), given.dim(0)), equal(boxes.dim(1), given.dim(1))), "each box must have scores");
  return n.b.reshape(given, part(given.shape(), 0, 3));
}

Value detect(const op::Detect& settings, Value boxes, Value scores, std::int64_t limit) {
  if (limit < 1) invalid("it must keep at least one box");
  return boxes.builder->add(settings, {boxes, scores}, {{DType::i64, {scores.dim(0), limit}}})[0];
}

Items efficient_nms(NodeContext& n) {
  const Fields fields(n);
  const Value boxes = decoded_boxes(n);
  Value scores = scores_for(n, boxes);
  if (fields.flag("score_activation")) scores = like(scores, 1) / (call(Fn::exp, -scores) + 1);
  const op::Detect settings{fields.real("score_threshold", 0), fields.real("iou_threshold", 0.5),
                            fields.integer("background_class", -1), fields.flag("class_agnostic")};
  const Detections kept =
      look_up_detections(detect(settings, boxes, scores, fields.integer("max_output_boxes")), boxes, scores);
  const DType dtype = n.input(0).dtype();
  return {kept.counts, cast(kept.boxes, dtype), cast(kept.scores, dtype),
          cast(call(Fn::max, kept.classes, like(kept.classes, 0)), DType::i32)};
}

Value best_in_rows(Value rows, const Expr& count) {
  return rows.builder->add(op::Sort{1, true}, {rows}, {{DType::i64, {rows.dim(0), min(count, rows.dim(1))}}})[0];
}

/// Suppresses among the best boxes of each class, as if it were an image of its own. Gives what a Detect would.
Value suppress_each_class(NodeContext& n, Value boxes, Value scores) {
  const Fields fields(n);
  const Expr batch = scores.dim(0), classes = scores.dim(2);
  const std::int64_t limit = fields.integer("keepTopK");
  const Value is_background =
      call(Fn::equal, iota(n.b, classes), to_value(n.b, fields.integer("backgroundLabelId", -1)));
  const Value rows =
      n.b.reshape(transposed(where(is_background, like(scores, -kInfinity), scores)), {batch * classes, scores.dim(1)});
  const Value order = best_in_rows(rows, std::min(fields.integer("topK"), op::Detect::kMostCandidates));
  const Value best = gather_elements(rows, order, 1);
  const Value candidates = n.b.generate(joined(order.shape(), {1, 4}), [&](CustomBuilder& nest, const Coords& at) {
    const Expr box = clamped_index(nest.read(order, {at[0], at[1]}), boxes.dim(1));
    return nest.read(boxes, {at[0] / classes, box, at[0] % classes % boxes.dim(2), at[3]});
  });
  const double floor = std::nextafter(static_cast<float>(fields.real("scoreThreshold", 0)), INFINITY);
  const Value found = detect({floor, fields.real("iouThreshold", 0.5)}, candidates,
                             n.b.reshape(best, joined(best.shape(), {1})), limit);
  const Value valid = call(Fn::less, like(found, -1), found), slot = call(Fn::max, found, like(found, 0));
  const Value kind = call(Fn::remainder, along(iota(n.b, batch * classes), 0, 2), to_value(n.b, classes));
  const Shape by_image{batch, classes * limit};
  const Value positions =
      n.b.reshape(where(valid, gather_elements(order, slot, 1) * to_value(n.b, classes) + kind, found), by_image);
  const Value survivors = n.b.reshape(where(valid, gather_elements(best, slot, 1), like(best, -kInfinity)), by_image);
  return gather_elements(positions, best_in_rows(survivors, limit), 1);
}

template <bool is_dynamic>
Items batched_nms(NodeContext& n) {
  const Fields fields(n);
  n.ignore({"shareLocation", "numClasses", "scoreBits"});  // The shapes give the first two.
  const Value boxes = cast(n.input(0, 4, 4), DType::f32), scores = scores_for(n, boxes);
  const auto [first, second] = halves(boxes);
  // Caffe counts both ends of a side that is measured in pixels.
  const bool is_caffe = fields.flag("caffeSemantics", true), in_pixels = !fields.flag("isNormalized", true);
  const Value measured =
      n.b.concat({call(Fn::min, first, second), call(Fn::max, first, second) + (is_caffe && in_pixels ? 1 : 0)}, 3);
  const Detections kept = look_up_detections(suppress_each_class(n, measured, scores), boxes, scores);
  const DType dtype = n.input(0).dtype();
  return {is_dynamic ? kept.counts : flatten(kept.counts),
          cast(fields.flag("clipBoxes", true) ? clamp(kept.boxes, 0, 1) : kept.boxes, dtype), cast(kept.scores, dtype),
          cast(kept.classes, dtype)};
}

}  // namespace

Operators stock_detection_operators() {
  return {
      {"trt.BatchedNMSDynamic_TRT", batched_nms<true>},
      {"trt.BatchedNMS_TRT", batched_nms<false>},
      {"trt.EfficientNMS_TRT", efficient_nms, "Slots past the count are zero."},
  };
}

}  // namespace ingot::importer
