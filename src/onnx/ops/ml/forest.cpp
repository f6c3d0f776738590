#include "onnx/ops/ml/forest.h"

#include "onnx/flow/loop.h"
#include "onnx/rule/common.h"

namespace ingot::importer {

std::int64_t Forest::add_nodes(std::int64_t count) {
  const std::int64_t first = std::ssize(features_);
  features_.resize(first + count);
  thresholds_.resize(first + count);
  for (std::int64_t node = first; node < first + count; ++node) next_.insert(next_.end(), kOutcomes, node);
  return first;
}

std::int64_t Forest::checked(std::int64_t node) const {
  if (node < 0 || node >= std::ssize(features_)) invalid("a tree refers to a node that it lacks");
  return node;
}

void Forest::set_branch(std::int64_t node, const Branch& branch) {
  using enum Test;
  const Test test = branch.test;
  const std::array<bool, kOutcomes> holds{
      test == at_most || test == below || test == unequal, test == at_most || test == at_least || test == equal,
      test == at_least || test == above || test == unequal, branch.missing_is_true || test == unequal};
  features_[checked(node)] = branch.feature;
  thresholds_[node] = branch.threshold;
  for (int outcome = 0; outcome < kOutcomes; ++outcome) {
    next_[node * kOutcomes + outcome] = checked(holds[outcome] ? branch.if_true : branch.if_false);
  }
}

int Forest::depth() const {
  Ints level = roots_;
  for (int depth = 0; depth <= std::ssize(features_); ++depth) {
    Ints below;
    for (const std::int64_t node : level) {
      std::copy_if(&next_[node * kOutcomes], &next_[node * kOutcomes] + kOutcomes, std::back_inserter(below),
                   [&](std::int64_t next) { return next != node; });
    }
    if (below.empty()) return depth;
    std::ranges::sort(below);
    level.assign(below.begin(), std::unique(below.begin(), below.end()));
  }
  invalid("a tree's nodes form a cycle");
}

/// Thresholds are in f64, which no precision narrows, and which holds every feature exactly.
Value Forest::leaves_reached(Region& region, Value samples) const {
  constexpr int kMostLevels = 12;  // In one kernel.
  Builder& b = region.builder();
  const Expr nodes = std::ssize(features_);
  b.require(both(less_equal(0, std::ranges::min(features_)), less(std::ranges::max(features_), samples.dim(1))),
            "the trees test a feature that the input lacks");
  const Value features = cast(list_constant(b, features_), DType::i32),
              next = cast(list_constant(b, next_), DType::i32);
  const Value thresholds = list_constant(b, thresholds_, DType::f64);
  const int levels = depth(), trips = (levels + kMostLevels - 1) / kMostLevels;
  const auto descend = [&](Region& scope, Value places) {
    const std::array tables{scope.adopt(features), scope.adopt(thresholds), scope.adopt(next), scope.adopt(samples)};
    return scope.builder().generate(places.shape(), [&](CustomBuilder& nest, const Coords& at) {
      Scalar place = nest.read(places, at);
      for (int level = 0; level * trips < levels; ++level) {
        const Expr node = clamped_index(place, nodes);
        const Scalar x = cast(
            nest.read(tables[3], {at[0], clamped_index(nest.read(tables[0], {node}), samples.dim(1))}), DType::f64);
        const Scalar threshold = nest.read(tables[1], {node});
        Scalar outcome = where(call(Fn::less, threshold, x), like(place, kGreater), like(place, kMissing));
        outcome = where(call(Fn::less, x, threshold), like(place, kLess),
                        where(call(Fn::equal, x, threshold), like(place, kEqual), outcome));
        place = nest.read(tables[2], {clamped_index(place * double{kOutcomes} + outcome, nodes * kOutcomes)});
      }
      return place;
    });
  };
  const Value roots = b.broadcast(cast(list_constant(b, roots_), DType::i32), {samples.dim(0), std::ssize(roots_)});
  if (trips <= 1) return descend(region, roots);
  return build_loop(region, trips, {roots}, [&](Region& body, Value, const std::vector<Value>& places) {
    return Trip{{descend(body, places[0])}};
  })[0];
}

Value Forest::predict(Region& region, Value samples, std::int64_t targets, Aggregate aggregate) const {
  if (roots_.empty()) invalid("there are no trees");
  Builder& b = region.builder();
  const Reduction reduction = aggregate == Aggregate::min   ? Reduction::min
                              : aggregate == Aggregate::max ? Reduction::max
                                                            : Reduction::sum;
  const double nothing = reduction == Reduction::sum ? 0 : reduction == Reduction::min ? kInfinity : -kInfinity;
  Ints rows(features_.size());  // The first row is for nodes with no weights.
  std::vector<double> table(targets, nothing);
  for (const auto& [leaf, target, value] : weights_) {
    if (target < 0 || target >= targets) invalid("a leaf has a weight for target {} of {}", target, targets);
    if (rows[checked(leaf)] == 0) {
      rows[leaf] = std::ssize(table) / targets;
      table.insert(table.end(), targets, nothing);
    }
    double& held = table[rows[leaf] * targets + target];
    held = reduction == Reduction::sum   ? held + value
           : reduction == Reduction::min ? std::min(held, value)
                                         : std::max(held, value);
  }
  const Value weights = b.reshape(list_constant(b, table, DType::f64), {std::ssize(table) / targets, targets});
  const Value reached = b.gather(cast(list_constant(b, rows), DType::i32), leaves_reached(region, samples), 0);
  const Value all = b.reduce(b.gather(weights, reached, 0), {reduction, {1}, aggregate == Aggregate::average});
  const Value scores = b.reshape(all, {samples.dim(0), targets});
  return reduction == Reduction::sum ? scores
                                     : where(call(Fn::equal, scores, like(scores, nothing)), like(scores, 0), scores);
}

}  // namespace ingot::importer
