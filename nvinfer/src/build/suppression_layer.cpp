// INMSLayer. Unlike ONNX's operator it limits its candidates, lets each class have its own boxes, and sorts by score.
#include "build/writer.h"

namespace ingot::nv {
namespace {

/// Scores of [batch, boxes, classes], of which only the best of each image can still be chosen.
Name best_scores(Writer& w) {
  Name scores = w.cast(w.in(1), DType::f32);
  const std::int64_t boxes = w.shape(1)[1], classes = w.shape(1)[2];
  if (boxes >= 0 && classes >= 0 && boxes * classes <= w.s.count) return scores;
  const Name flat = w.op("Flatten", {scores});
  const Names best = w.ops("TopK", {flat, w.op("Min", {w.extents(flat, 1, 2), w.ints({w.s.count})})}, {}, 2);
  const Name never = w.op("Constant", {}, {{"value_float", -std::numeric_limits<float>::infinity()}});
  const Name kept =
      w.op("ScatterElements", {w.op("Expand", {never, w.op("Shape", {flat})}), best[1], best[0]}, {{"axis", 1}});
  return w.op("Reshape", {kept, w.op("Shape", {scores})}, {{"allowzero", 1}});
}

/// Rows of (image, class, box). `scores` is [batch, classes, boxes].
Name chosen_boxes(Writer& w, const Name& scores) {
  const auto threshold = [&](int input) { return w.cast(w.has(input) ? w.in(input) : w.integer(0), DType::f32); };
  const auto suppress = [&](const Name& boxes, const Name& their_scores) {
    return w.op("NonMaxSuppression", {boxes, their_scores, w.cast(w.in(2), DType::i64), threshold(3), threshold(4)},
                {{"center_point_box", w.s.operation}});
  };
  const Name boxes = w.cast(w.in(0), DType::f32);
  if (w.rank(0) == 3) return suppress(boxes, scores);
  // Each class of each image becomes an image.
  const Name each = w.op("Concat", {w.op("Shape", {scores}), w.ints({4})}, {{"axis", 0}});
  const Name rows = w.op("Flatten", {scores}, {{"axis", 2}});
  const Name own_boxes = w.op("Reshape", {w.op("Expand", {w.moved(boxes, 4, 2, 1), each}),
                                          w.op("Concat", {w.op("Shape", {rows}), w.ints({4})}, {{"axis", 0}})});
  const Names found = w.ops("Split", {suppress(own_boxes, w.op("Unsqueeze", {rows, w.ints({1})}))},
                            {{"axis", 1}, {"num_outputs", 3}}, 3);
  const Name classes = w.extents(scores, 1, 2);
  return w.op("Concat", {w.op("Div", {found[0], classes}), w.op("Mod", {found[0], classes}), found[2]}, {{"axis", 1}});
}

/// Equal keys keep their order.
Name sorted_rows(Writer& w, const Name& rows, const Name& keys, bool descending) {
  return w.op("Gather", {rows, w.ops("TopK", {keys, w.extents(rows, 0, 1)}, {{"largest", descending}}, 2)[1]});
}

}  // namespace

Names write_suppression(Writer& w) {
  if (w.rank(1) != 3 || w.rank(0) < 3 || w.rank(0) > 4)
    fail("its scores must be [batch, boxes, classes], and its boxes have three or four dimensions");
  const Name scores = w.moved(best_scores(w), 3, 2, 1);
  Name rows = chosen_boxes(w, scores);
  rows = sorted_rows(w, rows, w.op("GatherND", {scores, rows}), true);
  if (w.shape(1)[0] != 1) rows = sorted_rows(w, rows, w.op("Gather", {rows, w.integer(0)}, {{"axis", 1}}), false);
  return {w.cast(rows, dtype_of(w.s.type)), w.cast(w.op("Squeeze", {w.extents(rows, 0, 1), w.ints({0})}), DType::i32)};
}

}  // namespace ingot::nv
