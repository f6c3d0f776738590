// Linear models.
#include "onnx/ops/ml/scores.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Value linear_scores(NodeContext& n, std::int64_t count) {
  const Value samples = samples_of(n);
  Value coefficients = matrix_of(n, "coefficients", count);
  // ONNX Runtime reads as many numbers as the samples need, and ships an example that holds more.
  if (const Expr features = samples.dim(1); features.constant() && features.offset() < coefficients.dim(1).offset()) {
    const Value needed = n.b.slice(n.b.reshape(coefficients, {coefficients.dim(1) * count}), 0, 0, features * count);
    coefficients = n.b.reshape(needed, {count, features});
  }
  const Value scores = n.b.matmul(samples, transposed(coefficients));
  return n.has("intercepts") ? scores + list_constant(n.b, n.numbers("intercepts")) : scores;
}

Items linear_regressor(NodeContext& n) {
  return {transformed(linear_scores(n, n.has("targets") ? n.positive("targets") : 1), transform_of(n))};
}

Items linear_classifier(NodeContext& n) {
  n.ignore({"multi_class"});
  const Value labels = labels_of(n, "classlabels_ints");
  const Value scores =
      linear_scores(n, n.has("intercepts") ? std::ssize(n.numbers("intercepts")) : labels.dim(0).offset());
  const Transform transform = transform_of(n);
  if (scores.dim(1) != 1 || labels.dim(0) != 2) return {best_label(labels, scores), transformed(scores, transform)};
  return {best_label(labels, n.b.concat({-scores, scores}, 1)), n.b.concat({-scores + 1, scores}, 1)};
}

}  // namespace

Operators linear_model_operators() {
  return {
      {"ai.onnx.ml.LinearClassifier", linear_classifier},
      {"ai.onnx.ml.LinearRegressor", linear_regressor},
  };
}

}  // namespace ingot::importer
