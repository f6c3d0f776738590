// Support vector machines, as LIBSVM defines them.
#include <numeric>

#include "onnx/flow/loop.h"
#include "onnx/ops/ml/scores.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// The kernel function of each sample and each row of `vectors`.
Value kernel_values(NodeContext& n, Value vectors) {
  const Value x = samples_of(n);
  std::vector<double> parameters = n.numbers("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  const std::string_view kind = n.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  if (kind == "RBF") {
    return call(Fn::exp, as_tensor(apply_operator(n, "com.microsoft.CDist", {x, vectors})[0]) * -gamma);
  }
  const Value products = n.b.matmul(x, transposed(vectors));
  if (kind == "LINEAR") return products;
  return kind == "POLY" ? call(Fn::power, products * gamma + offset, like(x, degree))
                        : call(Fn::tanh, products * gamma + offset);
}

Value linear_svm(NodeContext& n, std::int64_t count) {
  n.ignore({"kernel_params", "kernel_type"});
  return n.b.matmul(samples_of(n), transposed(matrix_of(n, "coefficients", count))) +
         n.b.slice(matrix_of(n, "rho", 1), 1, 0, 1);
}

Items svm_regressor(NodeContext& n) {
  n.ignore({"post_transform"});  // As ONNX Runtime does.
  const std::int64_t count = n.integer("n_supports", 0);
  const Value y = count <= 0 ? linear_svm(n, 1)
                             : n.b.matmul(kernel_values(n, matrix_of(n, "support_vectors", count)),
                                          matrix_of(n, "coefficients", count)) +
                                   matrix_of(n, "rho", 1);
  return {n.flag("one_class") ? where(call(Fn::less, like(y, 0), y), like(y, 1), like(y, -1)) : y};
}

/// There is one decision for each pair of classes.
struct ClassPairs {
  Ints first, second;
  Ints index;  ///< Of the pair, by both its classes in either order.

  explicit ClassPairs(std::int64_t classes) : index(classes * classes) {
    for (std::int64_t i = 0; i < classes; ++i) {
      for (std::int64_t j = i + 1; j < classes; ++j) {
        index[i * classes + j] = index[j * classes + i] = std::ssize(first);
        first.push_back(i);
        second.push_back(j);
      }
    }
  }
};

/// [samples, pairs]. Each vector has a coefficient for each class but its own.
Value pair_decisions(NodeContext& n, const Ints& counts, const ClassPairs& pairs) {
  const std::int64_t classes = std::ssize(counts), total = std::reduce(counts.begin(), counts.end());
  const Value kernels = kernel_values(n, matrix_of(n, "support_vectors", total));
  const Value coefficients = n.b.reshape(matrix_of(n, "coefficients", 1), {classes - 1, total});
  std::vector<Value> sums;
  std::int64_t start = 0;
  for (const std::int64_t count : counts) {
    sums.push_back(
        n.b.matmul(n.b.slice(kernels, 1, start, count), transposed(n.b.slice(coefficients, 1, start, count))));
    start += count;
  }
  Ints of_first, of_second;
  for (std::size_t pair = 0; pair < pairs.first.size(); ++pair) {
    of_first.push_back(pairs.first[pair] * (classes - 1) + pairs.second[pair] - 1);
    of_second.push_back(pairs.second[pair] * (classes - 1) + pairs.first[pair]);
  }
  const Value all = n.b.concat(sums, 1);
  return n.b.gather(all, list_constant(n.b, of_first), 1) + n.b.gather(all, list_constant(n.b, of_second), 1) +
         matrix_of(n, "rho", 1);
}

/// [samples, classes, classes]: each class's share against each other, and 0 against itself.
Value against_each(Value of_first, const ClassPairs& pairs, std::int64_t classes) {
  Builder& b = *of_first.builder;
  const Value shares = b.gather(of_first, b.reshape(list_constant(b, pairs.index), {classes, classes}), 1);
  const Value rows = along(iota(b, classes), 0, 2), columns = iota(b, classes);
  return where(call(Fn::less, rows, columns), shares,
               where(call(Fn::equal, rows, columns), like(shares, 0), -shares + 1));
}

Value sum_along(Value x, int axis) {
  return x.builder->reshape(x.builder->reduce(x, {Reduction::sum, {axis}}), without(x.shape(), axis));
}

/// The second method of Wu, Lin and Weng (2004), which minimises p'Qp one class at a time. Its early stop shows in the
/// result, so it is kept.
Value couple(Region& region, Value shares) {
  constexpr int kMostSweeps = 100;
  constexpr double kTolerance = 0.005;
  Builder& b = region.builder();
  const Expr classes = shares.dim(1);
  const Value diagonal = sum_along(shares * shares, 1);
  const Value q = where(call(Fn::equal, along(iota(b, classes), 0, 2), iota(b, classes)),
                        b.reshape(diagonal, with(shares.shape(), 2, 1)), -shares * transposed(shares));
  const auto slopes = [&](Region& scope, Value p) {
    const Value qp = sum_along(scope.adopt(q) * scope.builder().reshape(p, inserted(p.shape(), 1, 1)), 2);
    return scope.builder().reduce(p * qp, {Reduction::sum, {1}}) - qp;
  };
  const auto move_one = [&](Region& body, Value number, const std::vector<Value>& p) {
    Builder& inner = body.builder();
    const Value step = inner.gather(slopes(body, p[0]) / body.adopt(diagonal), flatten(number), 1);
    return Trip{{where(call(Fn::equal, iota(inner, classes), number), p[0] + step, p[0]) / (step + 1)}};
  };
  const auto sweep = [&](Region& body, Value, const std::vector<Value>& p) {
    const Value worst = body.builder().reduce(call(Fn::abs, slopes(body, p[0])), {Reduction::max, {1}});
    const Value is_open = call(Fn::less_equal, like(worst, kTolerance / static_cast<double>(classes.offset())), worst);
    const Value open_count = body.builder().reduce(cast(is_open, DType::i32), {Reduction::sum, {0}});
    return Trip{
        {where(is_open, build_loop(body, classes, p, move_one)[0], p[0])}, {}, cast(open_count, DType::boolean)};
  };
  return build_loop(region, kMostSweeps,
                    {filled(b, diagonal.shape(), DType::f32, 1 / static_cast<double>(classes.offset()))}, sweep)[0];
}

Items svm_classifier(NodeContext& n) {
  const Value labels = labels_of(n, "classlabels_ints");
  const std::int64_t classes = labels.dim(0).offset();
  const Ints counts = n.get("vectors_per_class", Ints{});
  const Transform transform = transform_of(n);
  if (std::ranges::all_of(counts, [](std::int64_t count) { return count == 0; })) {
    const Value scores = linear_svm(n, classes);
    return {best_label(labels, scores), transformed(scores, transform)};
  }
  if (std::ssize(counts) != classes || std::ssize(n.numbers("rho")) != classes * (classes - 1) / 2) {
    invalid("there must be vectors for each class, and a rho for each pair of classes");
  }
  const ClassPairs pairs(classes);
  const Value decisions = pair_decisions(n, counts, pairs);
  const Value wins = cast(call(Fn::less, like(decisions, 0), decisions), DType::f32);
  const Value label = best_label(labels, sum_along(against_each(wins, pairs, classes), 2));
  if (n.numbers("prob_a").empty()) {
    n.ignore({"prob_b"});
    return {label, transformed(classes == 2 ? n.b.concat({-decisions, decisions}, 1) : decisions, transform)};
  }
  const Value shares =
      clamp(call(Fn::sigmoid, -(decisions * matrix_of(n, "prob_a", 1) + matrix_of(n, "prob_b", 1))), 1e-7, 1 - 1e-7);
  return {label, transformed(couple(n.region, against_each(shares, pairs, classes)), transform)};
}

}  // namespace

Operators svm_operators() {
  return {
      {"ai.onnx.ml.SVMClassifier", svm_classifier},
      {"ai.onnx.ml.SVMRegressor", svm_regressor},
  };
}

}  // namespace ingot::importer
